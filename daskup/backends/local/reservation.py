"""A stack's folder and ports on this machine. They last from the first `up` to `destroy`."""

import fcntl
import json
import random
import re
import secrets
import socket
from contextlib import suppress
from pathlib import Path

from daskup.backends.local.machine import LOOPBACK
from daskup.home import private_folder
from daskup.node.folder import NodeFolder, write_private

# Below the ports that Linux and macOS give to outgoing connections, and clear of Dask's own 8786 and 8787.
_PORTS = range(20000, 30000)
_PORTS_FILE = "ports.json"


def reserve_folder(stack: str) -> Path:
    label = re.sub(r"[^A-Za-z0-9_.]+", "-", stack)[:60]
    return private_folder("clusters", f"{label}-{secrets.token_hex(4)}")


def reserve_ports(folder: Path) -> list[int]:
    """For scheduler, dashboard and UCX: free, and held by no other stack, running or not."""
    with (folder.parent / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        taken: set[int] = set()
        for held in folder.parent.glob(f"*/{_PORTS_FILE}"):
            with suppress(OSError, ValueError):
                taken.update(json.loads(held.read_bytes()))
        candidates = random.sample(_PORTS, len(_PORTS))
        free = (port for port in candidates if port not in taken and _is_free(port))
        ports = [next(free) for _ in range(3)]
        write_private(folder / _PORTS_FILE, json.dumps(ports))
    return ports


def ports_were_lost(folder: Path, ports: list[int]) -> bool:
    """Whether another program took one of them while the cluster was stopped."""
    node = NodeFolder(folder)
    return not node.has_agent() and not all(map(_is_free, ports))


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        # As Dask binds, so the closed connections of the last run do not count.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True
