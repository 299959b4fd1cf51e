"""A stand-in for session-manager-plugin: the same arguments, forwarding to a port of this machine."""

import asyncio
import json
import os
import sys
from contextlib import suppress


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
    writer.close()


async def main(variable, _region, operation, _profile, request, _endpoint):
    assert operation == "StartSession"
    assert json.loads(os.environ[variable])["TokenValue"]
    parameters = json.loads(request)["Parameters"]

    async def forward(near_reader, near_writer):
        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", parameters["portNumber"][0])
        except OSError:
            near_writer.close()
        else:
            await asyncio.gather(_copy(near_reader, far_writer), _copy(far_reader, near_writer))

    server = await asyncio.start_server(forward, "127.0.0.1", parameters["localPortNumber"][0])
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
