"""Whether there is room for one more job. These are pure functions of what the nodes report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..spec import node_of
from .nodes import NodeReport

_GIB = 2**30
# A further job needs this much host memory free, or on a small node this share of it.
_HOST_BYTES_ON_CPU = 2 * _GIB
_HOST_BYTES_ON_GPU = 4 * _GIB
_HOST_BYTES_A_GPU = 2 * _GIB
_HOST_SHARE = 0.35
# It needs this share of every GPU free, and its processes' CUDA contexts need the bytes.
_GPU_SHARE = 0.25
_GPU_BYTES = 3 * _GIB
# Those of its script and its scheduler alone need these.
_GPU_BYTES_FOR_SCRIPT = 3 * _GIB // 2
# What jobs can claim of a GPU. The rest is for their contexts.
_CLAIMABLE_SHARE = 0.9
# A spare keeps three cores busy while it warms up, and then holds three CUDA contexts.
_CPUS_FOR_SPARE = 8
_GPU_BYTES_FOR_SPARE = 24 * _GIB


@dataclass(frozen=True)
class Gpu:
    worker: str
    memory: int
    free: int


@dataclass(frozen=True)
class Load:
    running: int
    nodes: Mapping[str, NodeReport]
    gpus: Sequence[Gpu]
    # See `JobPlan`.
    gpu_claim: int | float | None
    standing_workers_hold_data: bool


def obstacle(load: Load) -> str | None:
    """What a further job has to wait for, or None if it can start."""
    if any(each.is_starting for each in load.nodes.values()):
        return "the cluster's nodes, which are still starting"
    return _gpu_obstacle(load) or (_host_obstacle(load) if load.running else None)


def scripts_that_fit(load: Load) -> int:
    """How many more jobs the head could take if their workers were all on other nodes."""
    name, head = next(((name, each) for name, each in load.nodes.items() if each.is_head), ("", None))
    if not head or head.is_starting:
        return 0
    on_host = head.free_memory // (_HOST_BYTES_ON_GPU if load.gpus else _HOST_BYTES_ON_CPU // 2)
    on_gpus = [gpu.free // _GPU_BYTES_FOR_SCRIPT for gpu in load.gpus if node_of(gpu.worker) == name]
    return max(0, min([on_host, *on_gpus[:1]]))


def on_node(load: Load, node: str) -> Load:
    """The load of a node that runs no job."""
    gpus = [gpu for gpu in load.gpus if node_of(gpu.worker) == node]
    return replace(load, running=0, nodes={node: load.nodes[node]}, gpus=gpus)


def has_room_for_spare(load: Load, cpus: int) -> bool:
    """Beside a running job, only where warming up takes nothing that the job would miss."""
    if not load.nodes or any(each.is_starting for each in load.nodes.values()):
        return False
    has_gpu_room = all(gpu.free >= _GPU_BYTES_FOR_SPARE for gpu in load.gpus)
    return not load.running or (cpus >= _CPUS_FOR_SPARE and has_gpu_room and not _host_obstacle(load))


def _host_obstacle(load: Load) -> str | None:
    for name, node in sorted(load.nodes.items()):
        usual = _HOST_BYTES_ON_GPU + node.workers * _HOST_BYTES_A_GPU if load.gpus else _HOST_BYTES_ON_CPU
        if node.free_memory < (needed := min(usual, node.memory * _HOST_SHARE)):
            return f"host memory: it needs {_size(needed)} free on node {name}"
    return None


def _gpu_obstacle(load: Load) -> str | None:
    if load.gpu_claim is not None and load.running and not load.gpus:
        return "the running job, since Dask does not report how large the GPUs are"
    for gpu in load.gpus:
        needed = min(gpu.memory / 2, max(_GPU_BYTES, gpu.memory * _GPU_SHARE))
        if load.gpu_claim is not None:
            claim = load.gpu_claim if load.gpu_claim > 1 else load.gpu_claim * gpu.memory
            if load.running and (load.running + 1) * claim > gpu.memory * _CLAIMABLE_SHARE:
                return (
                    f"GPU memory: each job keeps {_size(claim)} of {_size(gpu.memory)} (rmmMaximumPoolSize)"
                )
            if load.standing_workers_hold_data and gpu.free < needed:
                return f"GPU memory, which the standing worker {gpu.worker} holds for a notebook or a client"
        elif load.running and gpu.free < needed:
            return f"GPU memory: it needs {_size(needed)} free on the GPU of {gpu.worker}"
    return None


def _size(size: float) -> str:
    return f"{size / _GIB:.1f} GiB"
