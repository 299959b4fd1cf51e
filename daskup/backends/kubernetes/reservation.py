"""A stack's place on a Kubernetes that is not its own."""

from daskup.backends.kubernetes.access import Access
from daskup.backends.kubernetes.api import Api, ApiError
from daskup.backends.kubernetes.hub import Notebooks
from daskup.backends.kubernetes.hub_layout import selector
from daskup.backends.kubernetes.layout import COMPONENT_LABEL, NAME_LABEL, Names
from daskup.backends.kubernetes.results_volume import is_used
from daskup.backends.waiting import wait_until
from daskup.errors import UsageError


def ensure_namespace(access: Access, name: str) -> None:
    """A namespace that the user named may come to hold their things, so nothing ever deletes it."""
    api = Api(access.on_this_machine())
    try:
        if api.find(f"/api/v1/namespaces/{name}"):
            return
    except ApiError as error:
        if error.status == 403:  # Whoever may not read it may not make it either.
            return
        raise
    api.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})


def refuse_accidental_move(old: Access, new: Access) -> None:
    if old.server != new.server and old.context != new.context:
        raise UsageError(
            f"daskup:kubernetes.context: this stack is on {old.server}, but kubectl's current context, "
            f"{new.context}, is for {new.server}. The cluster was not changed.\n"
            f"    Fix: write {old.context} to stay, or {new.context} to move"
        )


def delete_namespace(api: Api, names: Names, keeps_homes: bool) -> str:
    """Delete the stack's own namespace, and wait until it has gone. If it must stay, return why."""
    path = f"/api/v1/namespaces/{names.namespace}"
    if not api.find(path):
        return ""
    ours = f"/apis/apps/v1/namespaces/{names.namespace}/deployments"
    deployments = api.items(ours, labelSelector=selector({NAME_LABEL: "daskup"}))
    if any("deletionTimestamp" not in each["metadata"] for each in deployments):
        return "a stack still uses it"
    claims = api.items(
        names.path("persistentvolumeclaims"),
        labelSelector=selector({NAME_LABEL: "daskup", COMPONENT_LABEL: "results"}),
    )
    if any(map(is_used, claims)):
        return "it holds results"
    if keeps_homes and Notebooks(api, names).homes():
        return "it holds people's homes"
    api.call("DELETE", path)
    wait_until(lambda: not api.find(path), f"The namespace {names.namespace} was not deleted", 600)
    return ""
