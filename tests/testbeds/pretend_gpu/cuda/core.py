import os

import pynvml


def current_device():
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    if first.isdecimal():
        return pynvml.nvmlDeviceGetHandleByIndex(first)
    return pynvml.nvmlDeviceGetHandleByUUID(first.encode())


class Device:
    """Like a CUDA context, the first one made stays, whatever the environment says later."""

    context = None

    def set_current(self):
        Device.context = Device.context or current_device()
