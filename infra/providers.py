"""Every dynamic provider.

Pulumi's state records this module's name and each class's, and `destroy` imports them: neither may ever
change. The classes hold no state, and their properties carry a `format`.
"""

import functools
import secrets
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from pulumi.dynamic import CreateResult, DiffResult, ResourceProvider, UpdateResult

from daskup.errors import DaskupError
from daskup.infra import certificates, plan_properties
from daskup.infra.readiness import wait_until_proven
from daskup.node.folder import NodeFolder
from daskup.record import Connection
from daskup.targets.local import claim, head

Properties = dict[str, Any]
P = ParamSpec("P")
R = TypeVar("R")


def _plain_errors(method: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return method(*args, **kwargs)
        except (DaskupError, OSError) as error:
            sys.tracebacklimit = 0  # Pulumi's provider host formats whatever is raised as a traceback.
            raise error from None

    return call


def _changed(old: Properties, new: Properties, keys: Iterable[str]) -> list[str]:
    return [key for key in keys if old.get(key) != new.get(key)]


class _Provider(ResourceProvider):
    serialize_as_secret_always = False


class CertificatesProvider(_Provider):
    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(4), props | {"files": certificates.issue()})

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        return DiffResult(changes=certificates.needs_renewal(_olds["files"]))

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_news | {"files": certificates.issue()})


class ReadyProvider(_Provider):
    """Owns nothing, so a failed wait loses track of nothing."""

    @_plain_errors
    def create(self, props: Properties) -> CreateResult:
        connection = Connection.from_output(props["connection"], "The stack")
        wait_until_proven(connection, props["timeout"], functools.partial(print, flush=True))
        return CreateResult(secrets.token_hex(4), props)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        return DiffResult(changes=bool(_changed(_olds, _news, ["run"])))

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(self.create(_news).outs)


class LocalClaimProvider(_Provider):
    """It precedes every process and its delete ends them all, so an interrupted start loses none."""

    @_plain_errors
    def create(self, props: Properties) -> CreateResult:
        folder = claim.claim_folder(props["label"])
        return CreateResult(folder.name, props | {"folder": str(folder), "ports": claim.claim_ports(folder)})

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        folder = Path(_olds["folder"])
        if not folder.is_dir():
            return DiffResult(changes=True, replaces=["folder"], delete_before_replace=True)
        return DiffResult(changes=claim.ports_were_lost(folder, list(map(int, _olds["ports"]))))

    @_plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_olds | {"ports": claim.claim_ports(Path(_olds["folder"]))})

    @_plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        claim.release(Path(_props["folder"]))


class LocalHeadProvider(_Provider):
    """A replacement restarts everything. An update keeps the scheduler, and its clients."""

    _NEEDS_RESTART = ("folder", "python", "software", "tls", *plan_properties.FIXED_WHILE_RUNNING)

    @_plain_errors
    def create(self, props: Properties) -> CreateResult:
        head.start_head(_folder(props), props["python"], plan_properties.to_plan(props), props["tls"])
        return CreateResult(secrets.token_hex(4), props | {"run": secrets.token_hex(4)})

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        replaces = _changed(_olds, _news, self._NEEDS_RESTART) if head.is_running(_folder(_olds)) else ["run"]
        changes = bool(replaces or _changed(_olds, _news, plan_properties.TAKEN_UP_WHILE_RUNNING))
        return DiffResult(changes=changes, replaces=replaces, delete_before_replace=True)

    @_plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        head.change_head(_folder(_news), plan_properties.to_plan(_news))
        run = secrets.token_hex(4) if _changed(_olds, _news, ["workers"]) else _olds["run"]
        return UpdateResult(_news | {"run": run})

    @_plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        head.stop_head(_folder(_props))


def _folder(props: Properties) -> NodeFolder:
    return NodeFolder(Path(props["folder"]))
