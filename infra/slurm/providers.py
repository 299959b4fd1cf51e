"""The slurm target's providers."""

from typing import ClassVar

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.backends.base import Backend
from daskup.backends.slurm.backend import SlurmBackend
from daskup.backends.slurm.login import CommandError, Login
from daskup.infra.providers.base import Properties, Provider, changed_keys, plain_errors
from daskup.infra.providers.cluster import ClusterProvider
from daskup.infra.providers.results import release_results


class Reservation(Provider):
    """It precedes every job and its delete cancels them by name, so an interrupted `up` loses none."""

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        folder = _login(props).call("make_folder", props["place"]).decode()
        return CreateResult(folder.rpartition("/")[2], props | {"folder": folder})

    @plain_errors
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        changed = changed_keys(_olds, _news, ["host", "place"])
        # Another way to the same site, such as from a laptop, keeps the job.
        if changed == ["host"] and _sees_folder(_login(_news), _olds["folder"]):
            return DiffResult(changes=True, stables=["folder"])
        return DiffResult(changes=bool(changed), replaces=changed, delete_before_replace=True)

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_news | {"folder": _olds["folder"]})

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        backend = Cluster.backend(_props)
        backend.stop()
        release_results(backend)


class Cluster(ClusterProvider):
    PLACE = ("folder",)
    ACCESS = ("host",)
    FIXED: ClassVar = {"shape": "what the Slurm job asks for", "tls": "its certificates"}
    PLANS: ClassVar = {"head": "head-", "node": "node-"}

    @classmethod
    def backend(cls, props: Properties) -> Backend:
        return SlurmBackend({"host": props["host"], "folder": props["folder"]})

    @classmethod
    def node_count(cls, props: Properties) -> int:
        return 1 if props["request"] else 0


def _login(props: Properties) -> Login:
    return Login(props["host"] or None)


def _sees_folder(login: Login, folder: str) -> bool:
    try:
        login.call("has_folder", folder)
    except CommandError:
        return False
    return True
