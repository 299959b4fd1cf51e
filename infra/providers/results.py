"""Keeps the results that nobody has fetched when a stack is destroyed."""

import os
from contextlib import suppress

from pulumi.dynamic import DiffResult

from daskup.backends.base import Backend
from daskup.backends.registry import backend_of
from daskup.errors import ClusterError
from daskup.infra.providers.base import Cleanup, Properties, plain_errors, say
from daskup.node.files.kept import kept_jobs
from daskup.program_variables import DISCARD_RESULTS
from daskup.record import Connection

_MOST_NAMED = 5


class Results(Cleanup):
    """Its delete comes after the cluster's, and decides whether the store stays."""

    _IDENTIFIED_BY = ("store",)
    # The new store may have the old one's name.
    _OLD_ONE_GOES_FIRST = True

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        # `record` adds to `connection` only what differs between deployers' machines, which is no drift.
        return super().diff(_id, _olds, _news | {"record": _olds["record"]})

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        backend = backend_of(Connection.from_output(_props["connection"], "The stack"))
        if not backend.has_own_store:
            # The folder's reservation releases the store, since a stack of 0.1.0 has only that resource.
            if not _props["keep"]:
                with suppress(ClusterError):  # The reservation says so if anything is left.
                    backend.stop()
                    backend.files().remove("")
            return
        # A replacement comes while the cluster still runs in its old place.
        if (head := backend.head_state()) and not head.ending:
            backend.stop()
        release_results(backend, _props["keep"])


def release_results(backend: Backend, keep: bool = True) -> None:
    """Remove all but the unfetched jobs of a cluster that has stopped, and say what stays."""
    kept = _remove_fetched(backend) if keep and not os.environ.get(DISCARD_RESULTS) else ""
    where = backend.release_files(is_empty=not kept)
    if kept:
        say(f"{kept} {where}")


def _remove_fetched(backend: Backend) -> str:
    """Returns a sentence on what must stay. Where nothing must, the whole store is about to go."""
    try:
        store = backend.files()
        jobs = kept_jobs(store)
        unfetched = [job.id for job in jobs if job.is_unfetched()]
        for job in jobs if unfetched else []:
            if job.id not in unfetched:
                store.remove(f"{job.id}/")
    except ClusterError as error:
        return f"The jobs' results were kept, since it is unknown which of them were fetched. {error}"
    if not unfetched:
        return ""
    more = f" and {len(unfetched) - _MOST_NAMED} more" * (len(unfetched) > _MOST_NAMED)
    names = f"job{'s' * (len(unfetched) > 1)} {', '.join(unfetched[-_MOST_NAMED:])}{more}"
    return f"Kept the results of {names}, which nobody has fetched."
