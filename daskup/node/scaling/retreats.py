"""Leads nodes out of the cluster: out of every scheduler, then out of every job's folder."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from distributed import Scheduler

from ..deadlines import RELEASE_SECONDS
from ..jobs.cluster import JobCluster
from ..jobs.nodes import JobNodes
from .retirement import ANSWERS, BUSY, CHECK, DRAIN, DRAINED, FORCE, FREE, GONE, LEAVE, Retirement

# For the agent of a node that is waiting to hear that it is out.
_HEARING_SECONDS = 5


@dataclass
class _Retreat:
    order: str = DRAIN
    # For a node that its owner is taking back: when its tasks are no longer waited for.
    forced_at: float | None = None


class Retreats:
    def __init__(self, scheduler: Scheduler, nodes: JobNodes, clusters: Mapping[str, JobCluster]) -> None:
        """`clusters` are those of the running jobs."""
        self._standing = Retirement(scheduler)
        self._nodes, self._clusters = nodes, clusters
        self._retreats: dict[str, _Retreat] = {}
        # Until when each node that got out is named, and whether the head had chosen it.
        self._out: dict[str, tuple[float, bool]] = {}
        # By node, what each scheduler last said. None stands for one that has not answered yet.
        self._answers: dict[str, list[str | None]] = {}

    @property
    def chosen(self) -> list[str]:
        """The nodes that are retiring because the head wants fewer."""
        return [node for node, each in self._retreats.items() if each.forced_at is None]

    @property
    def under_way(self) -> list[str]:
        """The further nodes that are retiring for any reason, and must be given the time."""
        reports = self._nodes.reports
        return [node for node in self._retreats if node in reports and not reports[node].is_fixed]

    @property
    def out(self) -> list[str]:
        """The nodes whose agents may stop."""
        return list(self._out)

    @property
    def released(self) -> list[str]:
        """Those of them that the target is to end."""
        return [node for node, (_, was_chosen) in self._out.items() if was_chosen]

    def begin(self, node: str, forced_in: float | None = None) -> None:
        if node in self._out:
            return
        retreat = self._retreats.setdefault(node, _Retreat())
        if forced_in is not None and retreat.forced_at is None:
            retreat.forced_at = time.monotonic() + forced_in
        self._nodes.leaving.add(node)

    def call_off(self, count: int) -> None:
        for node in [each for each in self.chosen if self._retreats[each].order == DRAIN][:count]:
            self._call_off(node)

    def is_free(self, node: str) -> bool:
        return node in self._answers and set(self._answers[node]) <= {FREE, BUSY, GONE}

    def is_busy(self, node: str) -> bool:
        return BUSY in self._answers.get(node, ())

    def hold_of(self, node: str) -> str | None:
        return next((each for each in self._answers.get(node, ()) if each and each not in ANSWERS), None)

    def advance(self, checked: Iterable[str], measures: bool) -> None:
        """Also asks the schedulers what holds the `checked` nodes, and with `measures` for their load."""
        now = time.monotonic()
        for node in [node for node, (until, _) in self._out.items() if now > until]:
            del self._out[node]
            self._nodes.forget_node(node)
        orders = dict.fromkeys(checked, CHECK) | {node: each.order for node, each in self._retreats.items()}
        # The standing workers go last, since their agent would start them again.
        waiting = [node for node, order in orders.items() if order == LEAVE and self._nodes.is_in_a_job(node)]
        standing = self._standing.follow(orders | dict.fromkeys(waiting, DRAIN))
        self._answers = {node: [answer] for node, answer in standing.items()}
        for job, cluster in self._clusters.items():
            cluster.give_orders(orders, measures)
            for node, order in orders.items():
                self._answers[node].append(answer := cluster.answer_for(node, job))
                if answer == GONE and order in (LEAVE, FORCE):
                    self._nodes.dismiss(node, cluster.id)
        for node, retreat in list(self._retreats.items()):
            self._step(node, retreat, now)

    def _step(self, node: str, retreat: _Retreat, now: float) -> None:
        answers, was_chosen = self._answers[node], retreat.forced_at is None
        is_out = retreat.order != DRAIN and answers[0] == GONE and not self._nodes.is_in_a_job(node)
        if is_out or node not in self._nodes.reports:
            del self._retreats[node]
            self._out[node] = now + (RELEASE_SECONDS if was_chosen else _HEARING_SECONDS), was_chosen
        elif was_chosen and self.hold_of(node):
            self._call_off(node)
        elif retreat.forced_at is not None and now > retreat.forced_at:
            retreat.order = FORCE
        elif set(answers) <= {DRAINED, GONE}:
            retreat.order = LEAVE

    def _call_off(self, node: str) -> None:
        del self._retreats[node]
        self._nodes.leaving.discard(node)
