"""Takes nodes' workers out of one scheduler, as the head orders. Each job's scheduler has one too."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from distributed import Scheduler
from distributed.core import Status
from distributed.scheduler import WorkerState

from ..spec import node_of
from .holds import find_holds

# The orders for a node. CHECK only asks. DRAIN lets its tasks finish and copies its data, and can be undone.
# LEAVE also removes its workers once that is done. FORCE does so now, for a node that is about to be lost.
CHECK, DRAIN, LEAVE, FORCE = "check", "drain", "leave", "force"
# The answers. Any other text says what holds the node.
FREE, BUSY, MOVING, DRAINED, GONE = ANSWERS = "free", "busy", "moving", "drained", "gone"

STIMULUS = "daskup-retire"
_HOLDS_SECONDS = 2
# After its data had nowhere to go, a node is left alone for this long.
_REFUSAL_SECONDS = 30


class Retirement:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        # The workers that get no new tasks.
        self._cordoned: set[WorkerState] = set()
        self._steps: dict[str, asyncio.Future[None]] = {}
        self._refused_at: dict[str, float] = {}
        self._holds: dict[str, str] = {}
        self._holds_found_at = -math.inf

    def follow(self, orders: Mapping[str, str]) -> dict[str, str]:
        """Takes the next step for each node, without waiting. A node with no order goes back to work."""
        if not (orders or self._cordoned):
            return {}
        if LEAVE in orders.values() or time.monotonic() - self._holds_found_at > _HOLDS_SECONDS:
            self._holds, self._holds_found_at = find_holds(self._scheduler), time.monotonic()
        self._steps = {node: step for node, step in self._steps.items() if not step.done()}
        workers = defaultdict(list)
        for worker in self._scheduler.workers.values():
            workers[node_of(str(worker.name))].append(worker)
        before, self._cordoned = self._cordoned, set()
        answers = {node: self._answer(node, order, workers[node]) for node, order in orders.items()}
        for worker in before - self._cordoned:
            if node_of(str(worker.name)) in self._steps:  # Dask is still at it, and would undo this.
                self._cordoned.add(worker)
            elif worker.address in self._scheduler.workers:
                self._put_back(worker)
        return answers

    def _answer(self, node: str, order: str, workers: list[WorkerState]) -> str:
        if not workers:
            return GONE
        if order != FORCE and (hold := self._hold_of(node, workers)):
            return hold
        is_busy = any(each.processing for each in workers)
        if order == CHECK:
            return BUSY if is_busy else FREE
        for worker in workers:
            # The worker itself is not told, so it finishes the tasks that it has.
            self._scheduler.handle_worker_status_change(Status.closing_gracefully, worker, STIMULUS)
            self._cordoned.add(worker)
        if order == FORCE:
            self._begin(node, workers, self._copy_and_remove)
        elif is_busy:
            return BUSY
        elif not self._has_copies(workers):
            self._begin(node, workers, self._copy)
        else:
            if order == LEAVE:
                self._begin(node, workers, self._remove)
            return DRAINED
        return MOVING

    def _hold_of(self, node: str, workers: list[WorkerState]) -> str | None:
        if time.monotonic() - self._refused_at.get(node, -math.inf) < _REFUSAL_SECONDS:
            return "has data for which no other worker has room"
        return next(filter(None, (self._holds.get(each.address) for each in workers)), None)

    def _has_copies(self, workers: list[WorkerState]) -> bool:
        """Dask's own word would not count results that came since, or a receiver that has died since."""
        return all(
            any(holder.status in (Status.running, Status.paused) for holder in task.who_has or ())
            for worker in workers
            for task in worker.has_what
        )

    def _begin(
        self,
        node: str,
        workers: list[WorkerState],
        step: Callable[[str, list[str]], Coroutine[Any, Any, None]],
    ) -> None:
        if node not in self._steps:
            self._steps[node] = asyncio.ensure_future(step(node, [each.address for each in workers]))

    async def _copy(self, node: str, addresses: list[str]) -> None:
        done = await self._scheduler.retire_workers(addresses, remove=False, stimulus_id=STIMULUS)
        if (set(addresses) - done.keys()) & self._scheduler.workers.keys():
            self._refused_at[node] = time.monotonic()

    async def _remove(self, _node: str, addresses: list[str]) -> None:
        for address in addresses:
            await self._scheduler.remove_worker(address, expected=True, stimulus_id=STIMULUS)

    async def _copy_and_remove(self, node: str, addresses: list[str]) -> None:
        await self._copy(node, addresses)
        await self._remove(node, addresses)

    def _put_back(self, worker: WorkerState) -> None:
        change = {"op": "worker-status-change", "status": Status.running.name, "stimulus_id": STIMULUS}
        self._scheduler.worker_send(worker.address, change)
        self._scheduler.handle_worker_status_change(Status.running, worker, STIMULUS)
