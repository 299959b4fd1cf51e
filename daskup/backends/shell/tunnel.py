"""The way to the head through a login."""

import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from daskup.backends.ports import listening
from daskup.backends.shell.login import Login
from daskup.errors import ClusterError

_PROBE_SECONDS = 15


@contextmanager
def tunnel(login: Login, hosts: Sequence[str], port: int) -> Iterator[int]:
    """Each connection gets an `ssh -W`, which outlives a dropped login and leaves no forward behind."""
    for host in hosts:
        if not (said := _probe(login, f"{host}:{port}")):
            break
    else:
        raise ClusterError(
            f"The tunnel through {login.host} to {hosts[0]}:{port} did not open: {said}. That machine must "
            "allow TCP forwarding and reach the head; else run daskup there."
        )

    def carry(connection: socket.socket) -> None:
        near = connection.fileno()
        login.start_ssh("-W", f"{host}:{port}", stdin=near, stdout=near, stderr=subprocess.DEVNULL).wait()

    with listening(carry) as near_port:
        yield near_port


def forwarding_refusal(login: Login) -> str | None:
    """With no job yet, the one port that is sure to answer is that of this very login."""
    ends = login.call("variable", "SSH_CONNECTION").decode().split()
    return _probe(login, f"[{ends[2]}]:{ends[3]}") if ends[3:] else None


def _probe(login: Login, destination: str) -> str | None:
    nothing = subprocess.DEVNULL
    with login.start_ssh("-W", destination, stdin=nothing, stdout=nothing, stderr=subprocess.PIPE) as probe:
        try:
            said = probe.communicate(timeout=_PROBE_SECONDS)[1].decode(errors="replace")
        except subprocess.TimeoutExpired:
            probe.kill()
            return f"no answer in {_PROBE_SECONDS} s"
    return " ".join(said.split()) or "ssh failed" if probe.returncode else None
