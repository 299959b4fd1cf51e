"""How the other nodes reach this one. It runs on the node."""

import random
import socket
from contextlib import suppress

import psutil

# Below the ports that Linux gives to outgoing connections.
_PORTS = range(20000, 30000)


class UnfitNodeError(Exception):
    """Its message follows the node's name."""


def interface_address(name: str, setting: str) -> str:
    addresses = {
        interface: each.address
        for interface, found in psutil.net_if_addrs().items()
        for each in reversed(found)
        if each.family == socket.AF_INET
    }
    if name not in addresses:
        raise UnfitNodeError(
            f"has no interface {name} with an IPv4 address; set {setting} to one of: "
            f"{', '.join(sorted(addresses))}"
        )
    return addresses[name]


def own_address(peer: str, setting: str) -> str:
    """On many systems a machine's own name leads to loopback. The route to a peer then tells."""
    by_name = None
    with suppress(OSError):
        by_name = socket.gethostbyname(socket.gethostname())
        if not by_name.startswith("127."):
            return by_name
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((peer, 9))  # Sends nothing.
        return str(probe.getsockname()[0])
    if not by_name:
        raise UnfitNodeError(f"cannot find its own address; set {setting}")
    return by_name


def free_ports(count: int) -> list[int]:
    ports: list[int] = []
    for port in random.sample(_PORTS, len(_PORTS)):
        with suppress(OSError), socket.create_server(("", port)):
            ports.append(port)
        if len(ports) == count:
            return ports
    raise UnfitNodeError("has no free port")
