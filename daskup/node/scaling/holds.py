"""Finds the workers that one scheduler cannot give up, because their state would not move with their data."""

from distributed import Client, Scheduler

from ..training.fits import fits_on
from .load import is_pinned

_METADATA_KEY = "daskup-held-workers"


def hold_workers(client: Client, purpose: str, addresses: list[str] | None = None) -> None:
    """Keep these workers, or all, for as long as the client is open. `purpose` completes "It is in ..."."""
    client.set_metadata([_METADATA_KEY, client.id], [purpose, addresses])


def find_holds(scheduler: Scheduler) -> dict[str, str]:
    """By address, words that complete "The node stays, as it ...". It looks at every task."""
    workers = scheduler.workers
    pinned = [task for task in scheduler.tasks.values() if task.state != "released" and is_pinned(task)]
    named = {each for task in pinned for each in (task.worker_restrictions or task.host_restrictions or ())}
    holds = {
        address: "has tasks or results that name its workers"
        for address, worker in workers.items()
        if named & {address, worker.name, worker.host}
    }
    holds |= {address: "has an actor" for address, worker in workers.items() if worker.actors}
    for shuffle in getattr(scheduler.plugins.get("shuffle"), "active_shuffles", {}).values():
        holds |= dict.fromkeys(shuffle.participating_workers, "is in a shuffle")
    for (library, _), members in fits_on(scheduler).items():
        holds |= dict.fromkeys(workers if members is None else members, f"is in {library}'s fit")
    for client, (purpose, members) in scheduler.task_metadata.get(_METADATA_KEY, {}).items():
        if client in scheduler.clients:
            holds |= dict.fromkeys(workers if members is None else members, f"is in {purpose}")
    return holds
