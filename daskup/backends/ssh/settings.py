"""The keys under `daskup:ssh`."""

from typing import Annotated

from pydantic import PlainValidator

from daskup.backends.shell.settings import Directory, Interface, Setup, parse_host
from daskup.backends.ssh import layout
from daskup.settings.section import Section
from daskup.settings.values import UNKNOWN, BadValueError, parse_names

_MOST_HOSTS = 64


def _parse_hosts(value: object) -> tuple[str, ...]:
    hosts = tuple(map(parse_host, parse_names(value)))
    if len(hosts) > _MOST_HOSTS:
        raise BadValueError(f"has more than {_MOST_HOSTS} hosts", "remove some")
    names = [layout.node_name(host) for host in hosts if host != UNKNOWN]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise BadValueError(f"has {twice} twice", "list it once, and it gets a worker for each GPU")
    if layout.HEAD in names[1:]:
        raise BadValueError("has a host called head, which is the first one's name", "list it first")
    return hosts


class SshSettings(Section):
    hosts: Annotated[tuple[str, ...], PlainValidator(_parse_hosts)] = ()
    """As you would give them to `ssh`. The first is the head. In a program of your own they may be other
    resources' outputs."""
    setup: Setup = ()
    """A list of bash commands, such as `conda activate`, that give every host a Python of yours.
    Default: a host's own `python3` if it has RAPIDS, or else [a private one](ssh.md#python-and-rapids)."""
    directory: Directory = "~/.daskup/ssh"
    """Where the cluster's private folder and the environments go, on every host. Data spills there too."""
    interface: Interface | None = None
    """The network between the hosts, such as `ib0`.
    Default: one over which all reach the head, a private one first."""
