"""The ssh target's providers. Pulumi's state records this module's name and each class's."""

import secrets
from collections.abc import Sequence
from typing import ClassVar

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.backends.shell.login import LoginError
from daskup.backends.ssh.backend import SshBackend
from daskup.backends.ssh.host import Host, in_parallel
from daskup.infra.providers.base import Properties, Provider, changed_keys, is_unknown, plain_errors, say
from daskup.infra.providers.cluster import ClusterProvider, stop_cluster
from daskup.infra.providers.results import release_results


class Reservation(Provider):
    """It precedes every process and key on the hosts, and its delete removes them all."""

    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(4), props)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        moved = [key for key in changed_keys(_olds, _news, Cluster.PLACE) if not is_unknown(_news[key])]
        return DiffResult(
            changes=bool(changed_keys(_olds, _news, _news)), replaces=moved, delete_before_replace=True
        )

    @plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        _clear([host for host in Cluster.backend(_olds).hosts[1:] if host.name not in _news["others"]])
        return UpdateResult(_news)

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        backend = Cluster.backend(_props)
        try:
            backend.stop()
            backend.head.end_installation()
            release_results(backend)
        except LoginError as error:
            _name_remains(backend.head.name, f"{backend.head.given_folder} has the jobs' results and", error)
        _clear(backend.hosts[1:])


class Cluster(ClusterProvider):
    PLACE = ("head", "folder")
    FIXED: ClassVar = {
        "others": "its hosts",
        "roles": "its hosts' Python or their shares of the workers",
        "setup": "daskup:ssh.setup",
        "tls": "its certificates",
    }
    PLANS: ClassVar = {"head": "head-", "node": "node-"}

    @classmethod
    def backend(cls, props: Properties) -> SshBackend:
        return SshBackend({"hosts": [props["head"], *props["others"]], "folder": props["folder"]})

    @classmethod
    def node_count(cls, props: Properties) -> int:
        return int(props["nodes"])

    @plain_errors
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        """A host that another resource has yet to make cannot be asked."""
        if any(map(is_unknown, (_news["head"], _news["others"]))):
            return DiffResult(changes=True)
        return super().diff(_id, _olds, _news)

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        try:
            stop_cluster(self.backend(_props))
        except LoginError as error:  # The machine may be gone for good, and must not block a `destroy`.
            say(f"Could not stop the head. {error}")


def _clear(hosts: Sequence[Host]) -> None:
    def clear(host: Host) -> None:
        host.end_installation()
        host.end_processes()
        host.login.call("remove_folder", host.folder)

    for host, error in zip(hosts, in_parallel(clear, hosts), strict=True):
        if error:
            _name_remains(host.name, host.given_folder, error)


def _name_remains(host: str, folder: str, error: Exception) -> None:
    say(
        f"Could not clear {host}, whose folder {folder} holds a key of this stack. Remove it by hand. {error}"
    )
