"""What Slurm gave this node, and how the others reach it."""

import os
import random
import socket
from contextlib import suppress

import psutil

# Below the ports that Linux gives to outgoing connections.
_PORTS = range(20000, 30000)


class UnfitNodeError(Exception):
    """Its message follows the node's name."""


def cpus() -> int:
    return int(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ["SLURM_CPUS_ON_NODE"])


def memory(gpus: int) -> int:
    """In bytes. Dask's own guess misses a job's cgroup."""
    for unit, count in (("NODE", 1), ("CPU", int(os.environ["SLURM_CPUS_ON_NODE"])), ("GPU", gpus)):
        if mebibytes := int(os.environ.get(f"SLURM_MEM_PER_{unit}") or 0) * count:
            return mebibytes * 2**20
    return psutil.virtual_memory().total


def require_gpus(wanted: int) -> None:
    """Dask-CUDA starts a worker for each visible GPU, which must not include other jobs'."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    if wanted and (not visible or len(visible.split(",")) != wanted):
        raise UnfitNodeError(f"was to have {wanted} GPUs, but Slurm set CUDA_VISIBLE_DEVICES to {visible!r}")


def interface_address(name: str) -> str:
    addresses = {
        interface: each.address
        for interface, found in psutil.net_if_addrs().items()
        for each in reversed(found)
        if each.family == socket.AF_INET
    }
    if name not in addresses:
        raise UnfitNodeError(
            f"has no interface {name} with an IPv4 address; set daskup:slurm.interface to one of: "
            f"{', '.join(sorted(addresses))}"
        )
    return addresses[name]


def own_address(peer: str) -> str:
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
        raise UnfitNodeError("cannot find its own address; set daskup:slurm.interface")
    return by_name


def free_ports(count: int) -> list[int]:
    ports: list[int] = []
    for port in random.sample(_PORTS, len(_PORTS)):
        with suppress(OSError), socket.create_server(("", port)):
            ports.append(port)
        if len(ports) == count:
            return ports
    raise UnfitNodeError("has no free port")
