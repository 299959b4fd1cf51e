"""This machine's GPUs, read through NVML, which creates no CUDA context."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pynvml

from daskup.settings.hardware import MIG_ADVICE, MIG_PARENT_ADVICE, GpuModel
from daskup.settings.values import BadValueError


@dataclass(frozen=True)
class Gpu:
    # As CUDA_VISIBLE_DEVICES names it: an index, a GPU- UUID or a MIG- UUID.
    device: str
    model: GpuModel


class NoGpuError(Exception):
    """The machine shows no GPU at all, as opposed to one that cannot be used."""


def find_gpus(visible: str | None) -> list[Gpu]:
    """The GPUs that `visible`, a value of CUDA_VISIBLE_DEVICES, names. None means all."""
    if visible is not None and visible.strip() in ("", "-1"):
        raise NoGpuError("CUDA_VISIBLE_DEVICES hides every GPU")
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        raise NoGpuError(f"no working NVIDIA driver was found ({error})") from None
    try:
        count = pynvml.nvmlDeviceGetCount()
        if not count:
            raise NoGpuError("the NVIDIA driver sees no GPU")
        devices = list(map(str, range(count))) if visible is None else [d.strip() for d in visible.split(",")]
        if len(set(devices)) < len(devices):
            raise BadValueError("CUDA_VISIBLE_DEVICES names a GPU twice", "name each GPU once")
        return [Gpu(device, _describe(device)) for device in devices]
    finally:
        pynvml.nvmlShutdown()


def _describe(device: str) -> GpuModel:
    try:
        if device.isdecimal():
            handle = pynvml.nvmlDeviceGetHandleByIndex(int(device))
        else:
            handle = pynvml.nvmlDeviceGetHandleByUUID(device.encode())
        if not device.startswith("MIG-") and _is_split(handle):
            raise BadValueError(f"GPU {device} is split into MIG instances", MIG_ADVICE)
        if device.startswith("MIG-"):
            _require_parent(device, handle)
        memory = None
        with suppress(pynvml.NVMLError_NotSupported):
            memory = int(pynvml.nvmlDeviceGetMemoryInfo(handle).total)
        return GpuModel(pynvml.nvmlDeviceGetName(handle), memory)
    except pynvml.NVMLError_NoPermission:
        what = f"NVML may not read GPU {device} (NoPermission), as happens to the parent of MIG instances"
        raise BadValueError(what, MIG_ADVICE) from None
    except pynvml.NVMLError as error:
        fix = "name GPUs in CUDA_VISIBLE_DEVICES by the index or whole UUID that `nvidia-smi -L` shows"
        raise BadValueError(f"GPU {device!r} cannot be read ({error})", fix) from None


def _require_parent(device: str, handle: Any) -> None:
    """Dask-CUDA asks for the size of the whole card before it starts a worker on an instance."""
    try:
        pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle))
    except pynvml.NVMLError_NoPermission:
        what = f"NVML may not read the card that {device} is a part of (NoPermission), and Dask-CUDA needs to"
        raise BadValueError(what, MIG_PARENT_ADVICE) from None


def _is_split(handle: Any) -> bool:
    try:
        return bool(pynvml.nvmlDeviceGetMigMode(handle)[0])
    except pynvml.NVMLError_NotSupported:
        return False
