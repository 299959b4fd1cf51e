"""A stack's place on a Kubernetes that is not its own."""

from daskup.backends.kubernetes.access import Access
from daskup.backends.kubernetes.api import Api, ApiError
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
