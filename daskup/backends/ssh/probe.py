"""Runs on a host, with any Python 3.8 or later and no packages. It prints one line of JSON."""

from __future__ import annotations

import fcntl
import json
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

_GET_ADDRESS = 0x8915
_LISTEN_SECONDS = 60


def describe(directory: str) -> dict[str, Any]:
    folder = Path(directory).expanduser()
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    query = "--query-gpu=index,memory.total,driver_version,name"
    gpus = _output_of("nvidia-smi", query, "--format=csv,noheader,nounits")
    # Old drivers do not know this field, and would refuse the whole query.
    capabilities = _output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    # The first on the path wins.
    packages = [each.metadata for each in metadata.distributions()][::-1]
    login = ("org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager")
    return {
        "system": sys.platform,
        "python": list(sys.version_info[:2]),
        "pythons": {minor: path for minor in range(11, 15) if (path := _working(f"python3.{minor}"))},
        "executable": sys.executable,
        "versions": {each["Name"]: each["Version"] for each in packages if each["Name"] and each["Version"]},
        "gpus": [line.split(", ", 3) for line in gpus.splitlines() if line[:1].isdigit()],
        "capabilities": re.findall(r"(?m)^\d+\.\d+$", capabilities),
        "visible": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "free_bytes": shutil.disk_usage(existing).free,
        "is_writable": os.access(existing, os.W_OK),
        "environments": [each.parent.name for each in folder.glob("environments/*/ready")],
        "addresses": _addresses(),
        "ends_at_logout": "true" in _output_of("busctl", "get-property", *login, "KillUserProcesses"),
    }


def listen(word: str, folder: str) -> int:
    """For as long as the folder exists, a child says the word to whoever connects, and reads nothing."""
    server = socket.create_server(("", 0))
    if os.fork():
        return int(server.getsockname()[1])
    os.closerange(0, server.fileno())
    server.settimeout(0.1)
    deadline = time.monotonic() + _LISTEN_SECONDS
    while Path(folder).exists() and time.monotonic() < deadline:
        with suppress(OSError), server.accept()[0] as caller:
            caller.sendall(word.encode())
    os._exit(0)


def reach(places: list[tuple[str, int, str]]) -> list[str | None]:
    """For each address, port and word: the address from which this host gets that word, or None."""

    def call(place: tuple[str, int, str]) -> str | None:
        with suppress(OSError), socket.create_connection((place[0], place[1]), timeout=5) as connection:
            return str(connection.getsockname()[0]) if connection.recv(100) == place[2].encode() else None
        return None

    with ThreadPoolExecutor(16) as threads:
        return list(threads.map(call, places))


def _working(python: str) -> str | None:
    """A version manager may have a stand-in on PATH for a version that is not selected."""
    return _output_of(python, "-Ic", "import sys, venv; print(sys.executable)").strip() or None


def _output_of(*command: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    return ""


def _addresses() -> dict[str, str]:
    found = {}
    with socket.socket() as any_socket:
        for _, name in socket.if_nameindex():
            with suppress(OSError):
                reply = fcntl.ioctl(any_socket, _GET_ADDRESS, struct.pack("256s", name.encode()))
                found[name] = socket.inet_ntoa(reply[20:24])
    return found


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
