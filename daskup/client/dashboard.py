"""A port on loopback that leads to the dashboard, by the same way as every other request."""

import select
import socket
from contextlib import AbstractContextManager, suppress

from daskup.client.session import Session
from daskup.errors import ClusterError
from daskup.node.wire import RefusedError
from daskup.targets.ports import listening

# Dask's own, which the stack's dashboardUrl names too.
_PREFERRED_PORT = 8787


def dashboard_tunnel(session: Session) -> AbstractContextManager[int]:
    def relay(browser: socket.socket) -> None:
        with suppress(ClusterError, RefusedError), session.new_channel() as channel:
            channel.call("dashboard")
            head = channel.socket
            while True:
                for source in [head] if head.pending() else select.select([browser, head], [], [])[0]:
                    if not (data := source.recv(2**16)):
                        return
                    (browser if source is head else head).sendall(data)

    return listening(relay, _PREFERRED_PORT)
