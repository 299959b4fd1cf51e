"""Reaches a cluster's dashboard: gets its secret, opens a tunnel and starts the browser."""

import hashlib
import html
import selectors
import socket
import webbrowser
from contextlib import AbstractContextManager, suppress
from urllib.parse import urlsplit

from daskup.backends.ports import listening
from daskup.client.session import RefusalError, Session
from daskup.errors import ClusterError
from daskup.home import private_folder
from daskup.node.folder import write_private
from daskup.node.wire import RefusedError

# This is Dask's usual port, which the stack's dashboardUrl names too.
_PREFERRED_PORT = 8787


def dashboard_secret(session: Session) -> str | None:
    """Return None for a cluster that 0.1.0 started, which has no guard."""
    try:
        return str(session.call("dashboard_secret")["secret"])
    except RefusalError:
        return None


def dashboard_tunnel(session: Session, **arguments: object) -> AbstractContextManager[int]:
    """Open a loopback port that reaches the dashboard over TLS. The arguments go to the relay's handler."""

    def relay(browser: socket.socket) -> None:
        with suppress(ClusterError, RefusedError), session.new_channel() as channel:
            channel.call("dashboard", **arguments)
            head = channel.socket
            with selectors.DefaultSelector() as selector:
                for each in (browser, head):
                    selector.register(each, selectors.EVENT_READ, each)
                while True:
                    for source in [head] if head.pending() else [key.data for key, _ in selector.select()]:
                        if not (data := source.recv(2**16)):
                            return
                        (browser if source is head else head).sendall(data)

    return listening(relay, _PREFERRED_PORT)


def open_privately(link: str) -> None:
    """Other users can read a browser's command line, so give it a private file that redirects to the link."""
    name = hashlib.sha256(urlsplit(link).netloc.encode()).hexdigest()[:12]
    page = private_folder("dashboards") / f"{name}.html"
    write_private(page, f'<!doctype html>\n<meta http-equiv="refresh" content="0;url={html.escape(link)}">\n')
    webbrowser.open(page.as_uri())
