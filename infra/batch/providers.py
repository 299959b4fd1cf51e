"""The providers of a batch system's target. Its subclasses name its backend."""

from typing import ClassVar

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.backends.base import Backend
from daskup.backends.batch.backend import BatchBackend
from daskup.backends.shell.login import Login
from daskup.infra.providers.base import Properties, Provider, changed_keys, plain_errors
from daskup.infra.providers.cluster import ClusterProvider
from daskup.infra.providers.results import release_results


class Reservation(Provider):
    """It precedes every job and its delete cancels them by name, so an interrupted `up` loses none."""

    BACKEND: ClassVar[type[BatchBackend]]

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        folder = _login(props).call("make_folder", props["place"]).decode()
        return CreateResult(folder.rpartition("/")[2], props | {"folder": folder})

    @plain_errors
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        changed = changed_keys(_olds, _news, ["host", "place"])
        # Another way to the same site, such as from a laptop, keeps the job.
        if changed == ["host"] and _login(_news).sees(_olds["folder"]):
            return DiffResult(changes=True, stables=["folder"])
        return DiffResult(changes=bool(changed), replaces=changed, delete_before_replace=True)

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_news | {"folder": _olds["folder"]})

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        backend = self.BACKEND({"host": _props["host"], "folder": _props["folder"]})
        backend.stop()
        release_results(backend)


class Cluster(ClusterProvider):
    BACKEND: ClassVar[type[BatchBackend]]
    PLACE = ("folder",)
    ACCESS = ("host",)
    FIXED: ClassVar = {"shape": "what its job asks for", "tls": "its certificates"}
    PLANS: ClassVar = {"head": "head-", "node": "node-"}

    @classmethod
    def backend(cls, props: Properties) -> Backend:
        return cls.BACKEND({"host": props["host"], "folder": props["folder"]})

    @classmethod
    def node_count(cls, props: Properties) -> int:
        return 1 if props["request"] else 0


def _login(props: Properties) -> Login:
    return Login(props["host"] or None)
