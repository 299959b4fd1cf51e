"""NVML over the devices in PRETEND_GPUS. A handle is a device's own entry."""

import json
import os
from types import SimpleNamespace

import pretend_memory

NVML_DEVICE_MIG_DISABLE, NVML_DEVICE_MIG_ENABLE = 0, 1


class NVMLError(Exception):
    def __str__(self):
        return type(self).__name__.removeprefix("NVMLError_")


for _name in ("NotSupported", "NoPermission", "NotFound", "LibraryNotFound", "DriverNotLoaded", "Unknown"):
    globals()[f"NVMLError_{_name}"] = type(f"NVMLError_{_name}", (NVMLError,), {})


def _fail(name):
    raise globals()[f"NVMLError_{name}"]


def _devices():
    return json.loads(os.environ["PRETEND_GPUS"])


def nvmlInit():
    pass


def nvmlShutdown():
    pass


def nvmlSystemGetDriverVersion():
    return "580.0.pretend"


def nvmlDeviceGetCount():
    return sum(not device["uuid"].startswith("MIG-") for device in _devices())


def nvmlDeviceGetHandleByIndex(index):
    return _devices()[int(index)] if int(index) < nvmlDeviceGetCount() else _fail("NotFound")


def nvmlDeviceGetHandleByUUID(uuid):
    return next((device for device in _devices() if device["uuid"] == uuid.decode()), None) or _fail(
        "NotFound"
    )


def nvmlDeviceIsMigDeviceHandle(handle):
    return handle["uuid"].startswith("MIG-")


def nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle):
    return _devices()[0]


def nvmlDeviceGetUUID(handle):
    return handle["uuid"]


def nvmlDeviceGetIndex(handle):
    return _devices().index(handle)


def nvmlDeviceGetComputeRunningProcesses(handle):
    return []


def nvmlDeviceGetName(handle):
    return handle["name"]


def nvmlDeviceGetMigMode(handle):
    return [1, 1] if handle["split"] else _fail("NotSupported")


def nvmlDeviceGetMemoryInfo(handle):
    if handle["denied"]:
        _fail("NoPermission")
    if not handle["memory"]:
        _fail("NotSupported")
    return SimpleNamespace(total=handle["memory"], used=pretend_memory.used(handle))


def nvmlDeviceGetCpuAffinity(handle, words):
    cores = handle["cores"] or os.sched_getaffinity(0)
    mask = sum(1 << core for core in cores)
    return [mask >> 64 * word & (2**64 - 1) for word in range(max(cores) // 64 + 1)]


def __getattr__(name):
    if name.startswith("NVMLError_"):
        return NVMLError
    if name.startswith("nvml"):
        return lambda *_: _fail("NotSupported")
    raise AttributeError(name)
