"""The providers that act on a Kubernetes when they are deleted."""

from typing import TYPE_CHECKING

from daskup.backends.kubernetes.access import Access
from daskup.backends.kubernetes.backend import deployments_of, unless_kubernetes_is_gone
from daskup.backends.kubernetes.layout import Names
from daskup.infra.providers.base import Cleanup, Properties, plain_errors, say

if TYPE_CHECKING:
    from daskup.backends.kubernetes.api import Api


class KubernetesCleanup(Cleanup):
    """Removes something that Pulumi does not delete from a Kubernetes."""

    _IDENTIFIED_BY: tuple[str, ...] = ("namespace", "cluster")
    _OLD_ONE_GOES_FIRST = True

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        with unless_kubernetes_is_gone():
            self._clear_up(_props)

    def _clear_up(self, props: Properties) -> None:
        raise NotImplementedError

    def _place(self, props: Properties) -> "tuple[Api, Names]":
        names = Names(props["namespace"], props["cluster"])
        return deployments_of(Access.model_validate_json(props["access"]), names).api, names


class NamespaceCleanup(KubernetesCleanup):
    """Pulumi retains the stack's own namespace, since only its contents at the end tell whether it may go."""

    _IDENTIFIED_BY = ("namespace", "server")
    _OLD_ONE_GOES_FIRST = False

    def _clear_up(self, props: Properties) -> None:
        from daskup.backends.kubernetes.reservation import delete_namespace

        if why := delete_namespace(*self._place(props), props["keepsHomes"]):
            name = props["namespace"]
            say(f"Kept the namespace {name}, as {why}. To remove it all: kubectl delete namespace {name}")
