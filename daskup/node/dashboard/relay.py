"""Carries a connection to the dashboard through the scheduler's TLS port."""

import asyncio
from contextlib import suppress
from typing import Any

from distributed.core import Status
from tornado.iostream import IOStream, StreamClosedError
from tornado.tcpclient import TCPClient


async def relay_dashboard(comm: Any, port: int) -> object:
    """After its reply, the connection holds the bytes of the dashboard on this port of loopback."""
    try:
        dashboard = await TCPClient().connect("127.0.0.1", port)
    except OSError as error:
        return {"error": f"the dashboard does not answer: {error}"}
    try:
        await comm.write({})
        await asyncio.gather(_copy(comm.stream, dashboard), _copy(dashboard, comm.stream))
    finally:
        dashboard.close()
        comm.abort()
    return Status.dont_reply


async def _copy(source: IOStream, sink: IOStream) -> None:
    with suppress(StreamClosedError):
        while True:
            await sink.write(await source.read_bytes(2**16, partial=True))
    sink.close()
