"""The local target's providers."""

from pathlib import Path
from typing import ClassVar

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.backends.base import Backend
from daskup.backends.local import head, reservation
from daskup.backends.local.backend import LocalBackend
from daskup.infra.providers.base import (
    Properties,
    Provider,
    may_stay_stopped,
    plain_errors,
)
from daskup.infra.providers.cluster import ClusterProvider
from daskup.infra.providers.results import release_results
from daskup.node.folder import NodeFolder


class Reservation(Provider):
    """It precedes every process and its delete ends them all, so an interrupted start loses none."""

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        folder = reservation.reserve_folder(props["label"])
        return CreateResult(
            folder.name, props | {"folder": str(folder), "ports": reservation.reserve_ports(folder)}
        )

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        folder = Path(_olds["folder"])
        if not folder.is_dir():
            return DiffResult(changes=True, replaces=["folder"], delete_before_replace=True)
        if may_stay_stopped(head.head_state(NodeFolder(folder))):
            return DiffResult(changes=False)
        return DiffResult(changes=reservation.ports_were_lost(folder, list(map(int, _olds["ports"]))))

    @plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_olds | {"ports": reservation.reserve_ports(Path(_olds["folder"]))})

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        backend = Cluster.backend(_props)
        backend.stop()
        if Path(_props["folder"]).exists():
            release_results(backend)


class Cluster(ClusterProvider):
    PLACE = ("folder",)
    FIXED: ClassVar = {
        "python": "its Python",
        "software": "the installed packages",
        "tls": "its certificates",
    }
    PLANS: ClassVar = {"head": ""}

    @classmethod
    def backend(cls, props: Properties) -> Backend:
        return LocalBackend({"folder": props["folder"]})
