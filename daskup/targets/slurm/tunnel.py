"""The way to a compute node through the login node."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from daskup.errors import ClusterError
from daskup.targets.ports import listening
from daskup.targets.slurm.login import Login

_PROBE_SECONDS = 30


@contextmanager
def tunnel(login: Login, host: str, port: int) -> Iterator[int]:
    """Each connection gets an `ssh -W`, which outlives a dropped login and leaves no forward behind."""
    forward = ("-W", f"{host}:{port}")

    def carry(connection: socket.socket) -> None:
        near = connection.fileno()
        login.start_ssh(*forward, stdin=near, stdout=near, stderr=subprocess.DEVNULL).wait()

    with login.start_ssh(
        *forward, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as probe:
        with suppress(subprocess.TimeoutExpired):
            said = " ".join(probe.communicate(timeout=_PROBE_SECONDS)[1].decode(errors="replace").split())
            if probe.returncode:
                raise ClusterError(
                    f"The tunnel through {login.host} to {host}:{port} did not open: {said}. The login node "
                    "must allow TCP forwarding and reach the compute nodes; else run daskup there."
                )
        probe.kill()
    with listening(carry) as near_port:
        yield near_port
