"""Decides the cluster's size on the head, and says what its target is to do about it."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from distributed import Scheduler

from ..folder import NodeFolder
from ..jobs.nodes import JobNodes
from ..jobs.queue import JobQueue
from ..plurals import counted
from ..spec import PlanError
from ..state import Size
from .load import measure_load
from .policy import Candidate, Demand, Tasks, Verdict, first_to_retire, next_size
from .retreats import Retreats

# Dask sets up only its own loggers.
log = logging.getLogger("distributed.daskup")

_DECIDE_SECONDS = 1
# A head that has turned ready reports so to its scheduler within this.
_REPORT_SECONDS = 5
# The pause between attempts doubles up to this many times, since a node that fails to boot also bills.
_MOST_DOUBLINGS = 4


class Scaler:
    def __init__(
        self,
        scheduler: Scheduler,
        folder: NodeFolder,
        nodes: JobNodes,
        queue: JobQueue,
        asked_workers: Callable[[], int],
    ) -> None:
        self._scheduler, self._folder, self._nodes, self._queue = scheduler, folder, nodes, queue
        self._asked_workers = asked_workers
        self._retreats = Retreats(scheduler, nodes, queue.clusters)
        self._plan_changed_at = folder.plan.stat().st_mtime_ns
        self.limits = folder.read_plan().limits
        self._by_hand: int | None = None
        self._verdict = Verdict(self._floor)
        self._decided_at = self._asked_at = -math.inf
        # None until the cluster has started.
        self._size: Size | None = None
        self._failed_attempts = 0
        self._retry_at = math.inf
        self._obstacle = ""

    @property
    def _floor(self) -> int:
        return self.limits.nodes_for(self.limits.cluster_workers) if self._by_hand is None else self._by_hand

    async def scale(self, workers: int) -> dict[str, Any]:
        """Sets the floor, and returns the report. It does not wait for that size."""
        limits = self.limits
        self.require_room_for(workers)
        if workers < limits.fixed_workers:
            raise ValueError(
                f"{limits.fixed_workers} workers are on nodes that must stay, such as the head. For fewer, "
                "lower daskup:workers and run `daskup up`, or free them all with `daskup stop`."
            )
        deadline = time.monotonic() + _REPORT_SECONDS
        while not self._size:
            if time.monotonic() > deadline:
                raise ValueError("it is still starting. Wait for it with `daskup up`, then try again.")
            await asyncio.sleep(0.1)
        self._by_hand = limits.nodes_for(workers)
        self._start_afresh()
        self.tick()
        return self.report()

    def require_room_for(self, workers: int) -> None:
        if workers > (most := self.limits.workers_with(self.limits.most_nodes)):
            raise ValueError(
                f"it can have at most {counted(most, 'worker')}. "
                "For more, raise daskup:maxWorkers and run `daskup up`."
            )

    def retire(self, node: str, forced_in: float) -> None:
        """For a node that its owner is taking back. The target replaces it."""
        self._retreats.begin(node, forced_in)

    def report(self) -> dict[str, Any]:
        limits, reason = self.limits, self._verdict.reason
        return {
            "request": self._size and asdict(self._size),
            "out": self._retreats.out,
            "configured_workers": limits.cluster_workers,
            "floor_workers": limits.workers_with(self._floor),
            "max_workers": limits.workers_with(limits.most_nodes),
            "wanted_workers": limits.workers_with(self._verdict.nodes),
            "reason": reason or ("" if self._by_hand is None else "since `daskup scale`"),
            "difference": self._difference(),
            "is_retiring": bool(self._retreats.chosen),
            "start_seconds": limits.start_seconds,
        }

    def tick(self) -> None:
        self._take_up_new_limits()
        self._queue.limits = self.limits
        if not (self._size or self._nodes.has_started):
            self._retreats.advance((), measures=False)
            return
        if (now := time.monotonic()) - self._decided_at >= _DECIDE_SECONDS:
            self._decide(now)
        staying = self._nodes.further_nodes
        surplus = len(staying) - self._verdict.nodes
        self._retreats.call_off(max(0, -surplus))
        self._retreats.advance(staying if surplus > 0 else (), self.limits.is_elastic)
        self._choose(surplus, staying)
        self._ask_target(now)

    def _take_up_new_limits(self) -> None:
        with suppress(OSError, PlanError):
            if (changed_at := self._folder.plan.stat().st_mtime_ns) != self._plan_changed_at:
                old, self.limits = self.limits, self._folder.read_plan().limits
                self._plan_changed_at = changed_at
                if (old.cluster_workers, old.max_workers) != (
                    self.limits.cluster_workers,
                    self.limits.max_workers,
                ):
                    self._by_hand = None
                    self._start_afresh()

    def _start_afresh(self) -> None:
        """A person's word takes effect at once, except for nodes that the work would only call back."""
        called_for = self._verdict.history[-1].to_add if self._verdict.history else 0
        self._verdict = Verdict(max(self._floor, min(called_for, len(self._nodes.further_nodes))))
        self._decided_at = self._retry_at = -math.inf
        self._failed_attempts = 0

    def _decide(self, now: float) -> None:
        last, self._decided_at = self._verdict, now
        self._verdict = verdict = next_size(self.limits, self._floor, self._demand(), last, now)
        if verdict.nodes != last.nodes:
            log.info("%s workers are wanted %s", self.limits.workers_with(verdict.nodes), verdict.reason)
        self._obstacle = ""
        if len(self._nodes.further_nodes) < verdict.nodes:
            with suppress(OSError):
                self._obstacle = self._folder.growth_obstacle.read_text(errors="replace")

    def _demand(self) -> Demand:
        further = self._nodes.further_nodes
        loads = [each.load for each in self._queue.clusters.values() if each.load]
        loads += [measure_load(self._scheduler)] if self.limits.is_elastic else []
        return Demand(
            nodes=len(further),
            tasks=[Tasks(*each) for load in loads for each in load["tasks"]],
            data=sum(load["data"] for load in loads),
            nodes_for_queue=self._queue.nodes_for_waiting_jobs,
            occupied_nodes=len(set(further) - self._queue.empty_nodes),
            asked_workers=self._asked_workers(),
        )

    def _choose(self, surplus: int, staying: list[str]) -> None:
        if surplus <= 0:
            return
        reports, retreats = self._nodes.members, self._retreats
        candidates = [
            Candidate(node, retreats.is_busy(node), reports[node].machine)
            for node in staying
            if node in reports and retreats.is_free(node)
        ]
        machines = [each.machine for each in sorted(reports.values(), key=lambda each: not each.is_head)]
        for node in first_to_retire(candidates, machines, surplus):
            log.info("Node %s retires", node)
            retreats.begin(node)

    def _ask_target(self, now: float) -> None:
        kept = sorted([*self._nodes.further_nodes, *self._retreats.under_way])
        last = self._size or Size(self._verdict.nodes, kept, [])
        size = replace(
            last,
            nodes=max(self._verdict.nodes, len(kept)),
            kept=kept,
            released=self._retreats.released,
            by_hand=self._by_hand,
        )
        # At the configured size of a fixed cluster, nodes that fail are left to the next `up`.
        if len(kept) >= size.nodes or not (self.limits.is_elastic or self._by_hand is not None):
            self._failed_attempts, self._retry_at = 0, math.inf
        elif size.nodes > last.nodes:
            self._retry_at = now + self.limits.start_seconds
        elif self._retry_at == math.inf or now > self._retry_at:
            size = replace(size, attempt=size.attempt + 1)
            self._retry_at = now + self.limits.start_seconds * 2 ** min(
                self._failed_attempts, _MOST_DOUBLINGS
            )
            self._failed_attempts += 1
        self._asked_at = now if size.nodes > last.nodes else self._asked_at
        # A node bills while it boots. One that is refused, or takes far longer, is taken not to exist.
        is_booting = not self._obstacle and now - self._asked_at < 2 * self.limits.boot_seconds
        if (factor := self.limits.price_factor(size.nodes if is_booting else len(kept))) != size.price_factor:
            moment = time.time()
            extra = size.extra_seconds_at(moment)
            size = replace(size, price_factor=factor, priced_since=moment, extra_seconds=extra)
        self._size, self._nodes.price_factor = size, factor

    def _difference(self) -> str:
        """Why the cluster does not have the size that is wanted."""
        staying, retreats = self._nodes.further_nodes, self._retreats
        sentences = [
            f"Node {node} {'finishes its tasks' if retreats.is_busy(node) else 'moves its data'}, to retire."
            for node in retreats.chosen[:3]
        ]
        if self._size and (missing := self._verdict.nodes - len(staying)) > 0:
            waiting = f"{missing} node{'s have' if missing > 1 else ' has'} been asked for."
            sentences += [waiting, self._obstacle]
        elif len(staying) > self._verdict.nodes:
            holds = {node: hold for node in staying if (hold := retreats.hold_of(node))}
            sentences += [f"Node {node} stays, as it {hold}." for node, hold in list(holds.items())[:3]]
        return " ".join(filter(None, sentences))
