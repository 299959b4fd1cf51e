"""The logs on the hosts that are within reach."""

from collections.abc import Sequence

from daskup.backends.shell.store import SiteStore
from daskup.backends.ssh.host import Host, in_parallel
from daskup.errors import ClusterError


class HostLogs:
    def __init__(self, hosts: Sequence[Host]) -> None:
        self._hosts = list(hosts)
        self._places: dict[str, tuple[Host, str]] = {}

    def sizes(self) -> dict[str, int]:
        def list_on(host: Host) -> dict[str, str]:
            return host.login.read(f"{host.folder}/logs", "*.log", "*/*.log", what="sizes")

        sizes = {}
        for host, found in zip(list(self._hosts), in_parallel(list_on, self._hosts), strict=True):
            if isinstance(found, ClusterError):
                if len(self._hosts) == 1:
                    raise found
                self._hosts.remove(host)  # Or it would hold up every poll.
                continue
            for path, size in found.items():
                # Further nodes on the same machine have a folder each.
                name = path if "/" in path else f"{host.node}/{path}"
                sizes[name], self._places[name] = int(size), (host, path)
        return sizes

    def read(self, name: str, offset: int, length: int) -> bytes:
        host, path = self._places[name]
        return SiteStore(host.login, f"{host.folder}/logs").read(path, offset, length)
