"""Holds the settings against this machine, before anything is created."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import psutil

from daskup.backends.gpus import Gpu, NoGpuError, find_gpus
from daskup.errors import Problem
from daskup.node.machine_memory import host_memory
from daskup.plan import Endpoints, Placement
from daskup.settings.hardware import ANY_GPU, GpuModel, misfits, unused_on_cpu
from daskup.settings.model import Settings
from daskup.settings.parse import Findings
from daskup.settings.scaling import describe_range, path_of_ceiling, scaling_problems
from daskup.settings.section import option_path
from daskup.settings.values import BadValueError, format_size
from daskup.settings.worker_options import WorkerOptions

LOOPBACK = "127.0.0.1"
_CPU_WORKERS = 2
# A worker holds about half of this once it has imported pandas.
_LEAST_PER_CPU_WORKER = 400 * 2**20
_GPU = "daskup:gpu"
_INSTALL_RAPIDS = "install daskup with its gpu extra (gpu-cu13 for CUDA 13) in the project's .venv"


@dataclass(frozen=True)
class Machine:
    workers: int
    most_workers: int
    # One for each of those. Empty for CPU workers.
    gpus: tuple[Gpu, ...]
    visible_devices: str | None
    why_cpu: str = ""

    @property
    def smallest_gpu(self) -> GpuModel | None:
        return min((gpu.model for gpu in self.gpus), key=lambda model: model.memory or 0, default=None)

    @property
    def planned_gpu(self) -> GpuModel | None:
        """With cards of several sizes the plan gives shares, which each worker takes of its own."""
        return ANY_GPU if len({gpu.model.memory for gpu in self.gpus} - {None}) > 1 else self.smallest_gpu

    def describe(self) -> str:
        workers = describe_range(self.workers, self.most_workers)
        if self.gpus:
            return f"{workers} on GPU: {', '.join(sorted({gpu.model.name for gpu in self.gpus}))}."
        return f"{workers} on CPU, with pandas: {self.why_cpu}."

    def placement(self, folder: str, endpoints: Endpoints) -> Placement:
        devices = [gpu.device for gpu in self.gpus]
        return Placement(
            folder=folder,
            is_head=True,
            head=endpoints,
            workers=self.workers,
            cluster_workers=self.workers,
            cores=os.cpu_count() or 1,
            host_memory=host_memory(),
            gpu=self.planned_gpu,
            worker_devices=",".join(devices[: max(self.workers, 1)]) or None,
            head_devices=self.visible_devices if self.gpus else None,
            bind_host=LOOPBACK,
            node_workers=1,
            neighbours=tuple(devices[self.workers : self.most_workers])
            or (None,) * (self.most_workers - self.workers),
        )


def run_preflight(settings: Settings, findings: Findings) -> Machine:
    options = settings.worker_options
    visible = settings.variables.get("CUDA_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES"))
    findings.add(_host_problems(options))
    try:
        gpus = _usable_gpus(settings, visible, findings)
    except NoGpuError as absence:
        _report_absence(settings, str(absence), findings)
        workers, most = _counts(settings, _CPU_WORKERS, findings)
        if most > (fitting := host_memory() // _LEAST_PER_CPU_WORKER):
            what = f"{most} workers do not fit this machine's {format_size(host_memory())}"
            findings.add([Problem(path_of_ceiling(settings), what, f"write at most {fitting}")])
        return Machine(workers, most, (), None, str(absence))
    except BadValueError as error:
        findings.add([Problem(_GPU, error.what, f"{error.fix}; or write none to run on CPU")])
        return Machine(0, 0, (), None)

    workers, most = _counts(settings, len(gpus), findings)
    if most > len(gpus):
        what = f"{most} workers need {most} GPUs, and this machine shows {len(gpus)}"
        fix = f"write at most {len(gpus)}, or remove it"
        findings.add([Problem(path_of_ceiling(settings), what, fix, (_GPU,))])
    machine = Machine(workers, most, tuple(gpus[: max(most, 1)]), visible)
    assert machine.smallest_gpu
    findings.add(misfits(options, machine.smallest_gpu))
    if settings.transport == "ucx" and not find_spec("distributed_ucxx"):
        findings.add([Problem("daskup:transport", "distributed-ucxx is not installed", _INSTALL_RAPIDS)])
    return machine


def _counts(settings: Settings, usual: int, findings: Findings) -> tuple[int, int]:
    """The workers at the start, and the most. The head's own can never leave."""
    workers = (1 if settings.max_workers else usual) if settings.workers is None else settings.workers
    findings.add(scaling_problems(settings, workers))
    return workers, settings.most_workers(workers)


def _usable_gpus(settings: Settings, visible: str | None, findings: Findings) -> list[Gpu]:
    if settings.gpu_mode == "none":
        raise NoGpuError("daskup:gpu is none")
    gpus = find_gpus(visible)
    if missing := [name for name in ("cudf", "dask_cudf", "dask_cuda") if not find_spec(name)]:
        what = f"this machine has a GPU ({gpus[0].model.name}), but {', '.join(missing)} cannot be imported"
        if settings.gpu_mode == "auto":
            findings.warnings.append(f"Running on CPU: {what}. To use it, {_INSTALL_RAPIDS}.")
            raise NoGpuError("RAPIDS is not installed")
        findings.add([Problem(_GPU, what, _INSTALL_RAPIDS)])
    return gpus


def _report_absence(settings: Settings, reason: str, findings: Findings) -> None:
    findings.warnings += unused_on_cpu(settings.worker_options)
    if settings.gpu_mode == "required":
        fix = "run on a machine with an NVIDIA GPU, or write auto or none to run on CPU"
        findings.add([Problem(_GPU, f"is required, but {reason}", fix)])
    elif settings.gpu_mode == "auto" and settings.transport == "ucx":
        findings.add([Problem("daskup:transport", f"ucx needs GPUs, but {reason}", "write tls", (_GPU,))])


def _host_problems(options: WorkerOptions) -> Iterator[Problem]:
    if options.interface and options.interface not in (interfaces := psutil.net_if_addrs()):
        what = f"this machine has no interface {options.interface!r}"
        yield Problem(option_path("interface"), what, f"write one of: {', '.join(sorted(interfaces))}")
    if isinstance(options.memory_limit, int) and options.memory_limit > (memory := host_memory()):
        what = f"{format_size(options.memory_limit)} is more than this machine's {format_size(memory)}"
        yield Problem(option_path("memory_limit"), what, "write the limit of one worker, or remove it")
    for name in ("local_directory", "rmm_log_directory"):
        folder = getattr(options, name)
        if folder and not (Path(folder).is_dir() and os.access(folder, os.W_OK)):
            what = f"{folder!r} is not a folder that you can write to"
            yield Problem(option_path(name), what, "create it, or name another")
