"""The providers for Gateway and the hub."""

import os
import secrets
from typing import TYPE_CHECKING

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.backends.kubernetes.access import Access
from daskup.backends.kubernetes.backend import deployments_of
from daskup.backends.kubernetes.layout import Names
from daskup.errors import UsageError
from daskup.infra.providers.base import Cleanup, Properties, Provider, changed_keys, plain_errors, say
from daskup.record import Connection

if TYPE_CHECKING:
    from daskup.backends.kubernetes.api import Api
    from daskup.backends.kubernetes.hub import Notebooks

# The variable with which Pulumi's own provider lets go of a Kubernetes that was deleted.
_KUBERNETES_IS_GONE = "PULUMI_K8S_DELETE_UNREACHABLE"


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
        from daskup.infra.kubernetes.hub_readiness import wait_for_platform

        connection = Connection.from_output(_news["connection"], "The stack")
        wait_for_platform(connection, _news["timeout"], say)
        return UpdateResult(_news)


class _PeoplesThings(Cleanup):
    _IDENTIFIED_BY = ("namespace", "cluster")
    _OLD_ONE_GOES_FIRST = True

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        from daskup.backends.kubernetes.api import ApiError

        try:
            self._clear_up(_props)
        except ApiError as error:
            if error.status or os.environ.get(_KUBERNETES_IS_GONE, "").lower() != "true":
                raise

    def _clear_up(self, props: Properties) -> None:
        raise NotImplementedError

    def _place(self, props: Properties) -> "tuple[Api, Names]":
        names = Names(props["namespace"], props["cluster"])
        return deployments_of(Access.model_validate_json(props["access"]), names).api, names


class GatewayClusters(_PeoplesThings):
    def _clear_up(self, props: Properties) -> None:
        from daskup.backends.kubernetes import hub

        if ended := hub.GatewayClusters(*self._place(props)).end_all():
            say(f"Ended Gateway's running clusters: {ended}.")


class Homes(_PeoplesThings):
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

    def _notebooks(self, props: Properties) -> "Notebooks":
        from daskup.backends.kubernetes.hub import Notebooks

        return Notebooks(*self._place(props))

    def _clear_up(self, props: Properties) -> None:
        notebooks = self._notebooks(props)
        notebooks.end_all()
        if not props["kept"]:
            notebooks.delete_homes()
        elif (homes := notebooks.homes()) and props["zone"]:
            notebooks.keep_volumes()
            say(_kept_disks(homes, props["zone"]))
        elif homes:
            say(_kept_claims(homes, props["namespace"]))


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
