"""Whether a port is within reach, and a port of our own on loopback."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


def accepts(host: str, port: int, timeout: float) -> bool:
    try:
        socket.create_connection((host, port), timeout).close()
    except OSError:
        return False
    return True


@contextmanager
def listening(handle: Callable[[socket.socket], object], preferred_port: int = 0) -> Iterator[int]:
    """Each connection is handled in a thread of its own, and cut when the context ends."""
    try:
        server = socket.create_server(("127.0.0.1", preferred_port))
    except OSError:
        server = socket.create_server(("127.0.0.1", 0))
    port: int = server.getsockname()[1]
    connections: set[socket.socket] = set()
    closing = threading.Event()

    def serve(connection: socket.socket) -> None:
        with connection, suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            handle(connection)
        connections.discard(connection)

    def accept() -> None:
        with server:
            while (connection := server.accept()[0]) and not closing.is_set():
                connections.add(connection)
                threading.Thread(target=serve, args=[connection], daemon=True).start()
            connection.close()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield port
    finally:
        closing.set()
        accepts("127.0.0.1", port, timeout=1)  # Closing a socket does not wake `accept` everywhere.
        for connection in list(connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
