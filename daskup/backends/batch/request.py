"""What is asked of a batch system."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from daskup.backends.batch.system import BatchSystem, Node

_CPUS_A_GPU = 8
_CPUS_WITHOUT_GPU = 4
# Sites keep some memory for the system.
_MEMORY_SHARE = 0.9


class Submission(NamedTuple):
    # The arguments of `BatchSystem.submit` for the first job, and for a further job of one node.
    first: list[str]
    further: list[str]
    # What the system's own job.sh reads.
    variables: Mapping[str, object]


class JobRequest(BaseModel, ABC):
    """A stored format."""

    model_config = ConfigDict(frozen=True)

    options: list[str]
    # For each node.
    gpus: int
    interface: str | None
    setup: list[str]

    @abstractmethod
    def submission(self, system: BatchSystem, name: str, run: str) -> Submission:
        """The jobs run RUN/job.sh. It may ask the system what a fair share of a node is."""


def fair_cpus(node: Node, gpus: int, gpus_of_node: int) -> int:
    """A batch system's own default is often one CPU."""
    if not gpus:
        return min(_CPUS_WITHOUT_GPU, node.cpus)
    return max(1, min(_CPUS_A_GPU * gpus, node.cpus * gpus // gpus_of_node))


def fair_mebibytes(node: Node, cpus: int, gpus: int, gpus_of_node: int) -> int:
    share = gpus / gpus_of_node if gpus else min(1, cpus / node.cpus)
    return int(node.memory_mib * share * _MEMORY_SHARE)
