"""pandas under cuDF's name, and the few driver calls that smoke makes once cuDF is loaded."""

import ctypes
import os
import uuid
from types import SimpleNamespace

from cuda.core import Device
from pandas import DataFrame, Series, read_parquet  # noqa: F401

_options = {"spill": os.environ.get("CUDF_SPILL") == "on"}
get_option = _options.get
set_option = _options.__setitem__


def _load_library(name, *args, _real=ctypes.CDLL, **kwargs):
    if name != "libcuda.so.1":
        return _real(name, *args, **kwargs)
    Device().set_current()
    device = Device.context
    return SimpleNamespace(
        cuCtxGetDevice=lambda _: 0,
        cuDeviceGetUuid_v2=lambda out, _: setattr(out, "raw", uuid.UUID(device["uuid"][4:]).bytes),
        cuDeviceGetName=lambda out, *_: setattr(out, "value", device["name"].encode()),
        cuDeviceTotalMem_v2=lambda out, _: setattr(out._obj, "value", device["memory"]),
    )


ctypes.CDLL = _load_library
