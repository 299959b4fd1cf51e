"""What a batch system gave this node. Each has a module `allocation`, whose `read(gpus)` returns it."""

from collections.abc import Callable
from dataclasses import dataclass

from daskup.backends.batch.system import BatchSystem


@dataclass(frozen=True)
class Allocation:
    system: type[BatchSystem]
    job: str
    node: str
    # Whether it is the job's first node.
    is_first: bool
    cpus: int
    # In bytes. Dask's own guess misses a job's cgroup.
    memory: int
    # On the node's own disk. None leaves that to Python.
    temporary_folder: str | None
    # Dask-CUDA starts a worker for each visible GPU. This raises UnfitNodeError if some may be other jobs'.
    require_own_gpus: Callable[[], None]
