"""Hands jobs their clusters, in order and while memory allows, and keeps a spare one warm."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate

from dask.system import CPU_COUNT

from ..spec import Limits
from .admission import Gpu, Load, has_room_for_spare, obstacle, on_node, scripts_that_fit
from .cluster import JobCluster, JobSite
from .options import JobEnvironment

# Dask sets up only its own loggers.
log = logging.getLogger("distributed.daskup")

_POLL_SECONDS = 0.05
# The nodes need this long to report what the last job's processes took.
_SETTLE_SECONDS = 3
# So many jobs start without that pause.
_HASTY_JOBS = 2
# A notebook may keep its data for ever. After this long, a job makes do with the memory that is left.
_PATIENCE_SECONDS = 600


class JobQueue:
    def __init__(
        self, site: JobSite, standing: Callable[[], tuple[list[Gpu], bool]], keeps_spare: bool
    ) -> None:
        """`standing` gives the standing workers' GPUs, and whether those workers hold data."""
        self._site = site
        self._standing = standing
        # The jobs that have their turn, the oldest first.
        self.clusters: dict[str, JobCluster] = {}
        # The others, in order, with what each waits for once that is known.
        self.waiting: dict[str, str | None] = {}
        self._least_workers: dict[str, int] = {}
        # None where the cluster cannot grow.
        self.limits: Limits | None = None
        self._spare: JobCluster | None = None
        self._wants_spare = keeps_spare
        self._starting: str | None = None
        self._started_at = 0.0
        self._closing: set[asyncio.Future[None]] = set()

    @property
    def is_warming(self) -> bool:
        if self._spare:
            return not self._spare.starting.done()
        return bool(self._site.engine and self._wants_spare and not self.clusters)

    @property
    def empty_nodes(self) -> set[str]:
        """The further nodes that run no job, and have room for one."""
        load, taken = self._load(), {node for each in self.clusters.values() for node in each.nodes}
        return {
            node for node in set(self._site.nodes.further_nodes) - taken if not obstacle(on_node(load, node))
        }

    @property
    def nodes_for_waiting_jobs(self) -> int:
        """The empty nodes that would let the first jobs start, as far as the cluster may have them."""
        if not (self.waiting and self.limits and obstacle(load := self._load())):
            return 0
        room = self.limits.most_nodes - len(set(self._site.nodes.further_nodes) - self.empty_nodes)
        first = list(self.waiting)[: scripts_that_fit(load)]
        needs = (max(1, math.ceil(self._least_workers[job] / self.limits.node_workers)) for job in first)
        return max((total for total in accumulate(needs) if total <= room), default=0)

    async def wait_for_turn(self, job: str, own: JobEnvironment, workers: int) -> JobCluster:
        """Call `has_started` once its script runs, and `leave` in any case. It gets at least `workers`."""
        self.waiting[job], self._least_workers[job], queued_at = None, workers, time.monotonic()
        while isinstance(avoided := self._place_of(job, workers, time.monotonic() - queued_at), str):
            self.waiting[job] = avoided
            await asyncio.sleep(_POLL_SECONDS)
        del self.waiting[job]
        self._drop_spare_if_useless()
        if avoided:
            self._drop_spare()
            self.clusters[job] = JobCluster(self._site, own, job, avoided)
        elif own.is_empty:
            self.clusters[job], self._spare = self._spare or JobCluster(self._site), None
        else:  # Libraries read their variables as they load, so the spare would miss some.
            self.clusters[job] = JobCluster(self._site, own, job)
            if not has_room_for_spare(self._load(), CPU_COUNT):
                self._drop_spare()
        self._starting = job
        log.info("Job %s starts", job)
        return self.clusters[job]

    def has_started(self, job: str) -> None:
        if self._starting == job:
            self._starting, self._started_at = None, time.monotonic()

    def leave(self, job: str) -> None:
        self.waiting.pop(job, None)
        self._least_workers.pop(job, None)
        self.has_started(job)
        self.clusters.pop(job, None)

    def tick(self) -> None:
        nodes = self._site.nodes
        nodes.has_queue = bool(self.waiting)
        # A job that is starting may not have told its node yet.
        is_placing = bool(self._starting) and nodes.reserves_new_nodes
        nodes.reserves_new_nodes = is_placing or bool(self.nodes_for_waiting_jobs)
        nodes.tick()
        self._drop_spare_if_useless()
        self._wants_spare = self._wants_spare or bool(self.clusters)
        is_wanted = self._site.engine and self._wants_spare and not (self._spare or self._starting)
        if is_wanted and not self.waiting and has_room_for_spare(self._load(), CPU_COUNT):
            self._spare = JobCluster(self._site)

    def deadlocked_job(self) -> str | None:
        """The newest that waits for GPU memory, if several do and no other job has any to give back."""
        reports = self._site.nodes.reports.values()
        stuck = [job for job in self.clusters if any(job in node.stuck_jobs for node in reports)]
        holding = {job for node in reports for job in node.jobs_with_gpu_memory}
        return stuck[-1] if len(stuck) > 1 and holding <= set(stuck) else None

    def kill_all(self) -> None:
        self._wants_spare = False
        for cluster in (*self.clusters.values(), *filter(None, [self._spare])):
            cluster.kill()

    def _place_of(self, job: str, workers: int, waited: float) -> set[str] | str:
        """The nodes that the job must keep off if it starts now, or else what it waits for."""
        if (place := list(self.waiting).index(job)) > 0:
            return f"the {f'{place} jobs' if place > 1 else 'job'} ahead of it in the queue"
        load, avoided = self._load(), set[str]()
        if reason := obstacle(
            replace(load, standing_workers_hold_data=False) if waited > _PATIENCE_SECONDS else load
        ):
            # The other empty nodes are for the jobs behind it.
            chosen: set[str] = set()
            for node in sorted(self.empty_nodes) if scripts_that_fit(load) else ():
                chosen.add(node)
                if sum(load.nodes[each].workers for each in chosen) >= workers:
                    avoided = load.nodes.keys() - chosen
                    break
            else:
                return reason
        is_fresh = len(self.clusters) >= _HASTY_JOBS and time.monotonic() - self._started_at < _SETTLE_SECONDS
        return "the job ahead of it to start" if self._starting or is_fresh else avoided

    def _load(self) -> Load:
        gpus, hold_data = self._standing()
        return Load(len(self.clusters), self._site.nodes.reports, gpus, self._site.plan.gpu_claim, hold_data)

    def _drop_spare_if_useless(self) -> None:
        if not (spare := self._spare):
            return
        if spare.is_broken:
            # It is not replaced before the next job, so one that cannot start costs nothing more.
            self._wants_spare = False
            log.warning("The spare cluster broke: %s", spare.failure or spare.scheduler_ending)
        elif spare.revisions == self._site.nodes.revisions:
            return
        self._drop_spare()

    def _drop_spare(self) -> None:
        if self._spare:
            closing, self._spare = asyncio.ensure_future(self._spare.close()), None
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)
