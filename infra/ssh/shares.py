"""Shares the workers out among the hosts. It is a pure function."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Shares:
    # For each host.
    workers: list[int]
    # The hosts from this place on come and go with the work. All have as many workers.
    first_further: int

    @property
    def fixed_workers(self) -> int:
        return sum(self.workers[: self.first_further])

    @property
    def node_workers(self) -> int:
        return next(iter(self.workers[self.first_further :]), 1)


def share_out(capacities: Sequence[int], workers: int) -> Shares:
    """The hosts fill up in order. The last ones can come and go, if they are alike and fill up whole."""
    taken: list[int] = []
    for place, capacity in enumerate(capacities):
        rest, alike = workers - sum(taken), set(capacities[place:])
        if place and len(alike) == 1 and not rest % capacity:
            return Shares([*taken, *capacities[place:]], place)
        taken.append(min(capacity, rest))
    return Shares(taken, len(taken))
