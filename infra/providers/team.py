"""The providers for Gateway and the hub."""

import functools
import secrets
from importlib import import_module
from typing import Any

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.errors import UsageError
from daskup.infra.providers.base import Properties, Provider, changed_keys, plain_errors, target_module
from daskup.record import Connection
from daskup.targets.kubernetes.access import Access
from daskup.targets.kubernetes.layout import Names
from daskup.targets.kubernetes.target import fleet_of

_say = functools.partial(print, flush=True)


class Passwords(Provider):
    """Each stays for as long as its name is listed."""

    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(4), self.update("", {"passwords": {}}, props).outs)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        return DiffResult(changes=bool(changed_keys(_olds, _news, ["names"])))

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        passwords = {name: _olds["passwords"].get(name) or secrets.token_hex(16) for name in _news["names"]}
        return UpdateResult(_news | {"passwords": passwords})


class Ready(Provider):
    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(4), self.update("", props, props).outs)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        return DiffResult(changes=bool(changed_keys(_olds, _news, ["run"])))

    @plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        connection = Connection.from_output(_news["connection"], "The stack")
        import_module("daskup.infra.team_readiness").wait_for_platform(connection, _news["timeout"], _say)
        return UpdateResult(_news)


class _Sweeper(Provider):
    """Clears up, when it is deleted, what people made."""

    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(4), props)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        moved = changed_keys(_olds, _news, ["namespace", "cluster"])
        changed = bool(changed_keys(_olds, _news, _news))
        return DiffResult(changes=changed, replaces=moved, delete_before_replace=True)

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_news)

    def _place(self, props: Properties) -> tuple[Any, Names]:
        names = Names(props["namespace"], props["cluster"])
        return fleet_of(Access.model_validate_json(props["access"]), names).api, names


class GatewayClusters(_Sweeper):
    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        if ended := target_module("kubernetes.team").GatewayClusters(*self._place(_props)).end_all():
            _say(f"Ended Gateway's running clusters: {ended}.")


class Homes(_Sweeper):
    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        """It comes before the hub, and must never come to sweep another's."""
        if self._notebooks(props).has_hub():
            raise UsageError(
                f"The namespace {props['namespace']} has a JupyterHub already. "
                "Name another in daskup:kubernetes.namespace."
            )
        return super().create(props)

    @plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        self._notebooks(_news).end_unlisted(_news["people"])
        return UpdateResult(_news)

    def _notebooks(self, props: Properties) -> Any:
        return target_module("kubernetes.team").Notebooks(*self._place(props))

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        notebooks = self._notebooks(_props)
        notebooks.end_all()
        if not _props["kept"]:
            notebooks.delete_homes()
        elif (homes := notebooks.homes()) and _props["zone"]:
            notebooks.keep_volumes()
            _say(_kept_disks(homes, _props["zone"]))
        elif homes:
            _say(_kept_claims(homes, _props["namespace"]))


def _kept_claims(homes: dict[str, str | None], namespace: str) -> str:
    return (
        f"Kept people's homes in the namespace {namespace}: {', '.join(homes)}. To use them again, set "
        f"daskup:kubernetes.namespace to {namespace}. To remove them: "
        f"kubectl delete pvc --namespace {namespace} {' '.join(homes)}"
    )


def _kept_disks(homes: dict[str, str | None], zone: str) -> str:
    """GKE names a disk after its volume."""
    disks = {claim: disk for claim, disk in homes.items() if disk}
    return (
        "Kept people's homes as disks, which bill. To use them again, set daskup:gke.homeDisks to "
        f"{{{', '.join(f'{claim}: {disk}' for claim, disk in disks.items())}}}. To remove them: "
        f"gcloud compute disks delete --zone {zone} {' '.join(disks.values())}"
    )
