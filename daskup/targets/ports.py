"""Whether a port is within reach, and which is free."""

import socket


def accepts(host: str, port: int, timeout: float) -> bool:
    try:
        socket.create_connection((host, port), timeout).close()
    except OSError:
        return False
    return True


def free_port(preferred: int = 0) -> int:
    """On loopback."""
    try:
        with socket.create_server(("127.0.0.1", preferred)) as reserved:
            return int(reserved.getsockname()[1])
    except OSError:
        if not preferred:
            raise
        return free_port()
