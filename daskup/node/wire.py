"""A blocking caller of the preload's handlers, over Dask's own framing.

`distributed.rpc` would do, but importing it costs 0.7 s and more memory than the agent may use, it needs
an event loop, and it unpickles replies. This speaks plain data only.
"""

import socket
import ssl
import struct
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import msgpack

HANDLER_PREFIX = "daskup.v1."
_LENGTH = struct.Struct("Q")
_HANDSHAKE = {"compression": None, "python": sys.version_info[:3], "pickle-protocol": 4}
_LARGEST_MESSAGE = 2**26


class RefusedError(Exception):
    """The scheduler answered, and did not do what was asked."""


def tls_context(authority: str, certificate: Path | None = None, key: Path | None = None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # The authority signs for one stack only, and tunnels hide the real host name.
    context.check_hostname = False
    context.load_verify_locations(cadata=authority)
    if certificate:
        context.load_cert_chain(certificate, key)
    return context


@dataclass(frozen=True)
class HeadAccess:
    """How a process on a node reaches the standing scheduler. The last three are paths."""

    address: str
    authority: str
    certificate: str
    key: str

    def connect(self, timeout: float = 600) -> "Channel":
        """The default outlasts a scheduler that a notebook has handed a large graph."""
        context = tls_context(Path(self.authority).read_text(), Path(self.certificate), Path(self.key))
        return Channel(self.address, context, timeout)


class Channel:
    """One connection. Network and TLS failures are `OSError`s, after which it is unusable."""

    def __init__(self, address: str, context: ssl.SSLContext, timeout: float) -> None:
        parts = urlsplit(address)
        plain = socket.create_connection((parts.hostname, parts.port or 0), timeout)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Gateway's proxy picks the scheduler by the name that TLS asks for.
        name = f"daskgateway-{parts.path.strip('/')}" if parts.scheme == "gateway" else None
        self.socket = context.wrap_socket(plain, server_hostname=name)
        try:
            self._exchange(_HANDSHAKE)
        except BaseException:
            self.close()
            raise

    def call(self, handler: str, **arguments: Any) -> dict[str, Any]:
        reply = self._exchange({"op": HANDLER_PREFIX + handler, **arguments})
        if not isinstance(reply, dict):
            raise RefusedError(f"the scheduler has no handler {HANDLER_PREFIX}{handler}")
        if "error" in reply:
            raise RefusedError(reply["error"])
        return reply

    def set_timeout(self, seconds: float) -> None:
        self.socket.settimeout(seconds)

    def close(self) -> None:
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(self, message: dict[str, Any]) -> Any:
        frame = msgpack.packb(message)
        body = _LENGTH.pack(1) + _LENGTH.pack(len(frame)) + frame
        try:
            self.socket.sendall(_LENGTH.pack(len(body)) + body)
        except (ConnectionError, ssl.SSLEOFError):
            self.socket.recv(1)  # TLS 1.3 refuses a certificate after the handshake. This raises its alert.
            raise
        (size,) = _LENGTH.unpack(self._receive(_LENGTH.size))
        if size > _LARGEST_MESSAGE:
            raise ConnectionError("what answered is not a Dask scheduler")
        reply = self._receive(size)
        if _LENGTH.unpack_from(reply) != (1,):
            raise ConnectionError("the reply is not plain data")
        return msgpack.unpackb(reply[2 * _LENGTH.size :])

    def _receive(self, size: int) -> bytearray:
        received = bytearray()
        while len(received) < size:
            chunk = self.socket.recv(size - len(received))
            if not chunk:
                raise ConnectionError("the scheduler closed the connection")
            received += chunk
        return received
