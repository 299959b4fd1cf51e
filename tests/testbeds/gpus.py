"""Made-up GPUs, for the stand-ins in pretend_gpu/."""

import json
import os
import secrets
from pathlib import Path

T4_MEMORY = 15 * 2**30


def gpu(number, kind="GPU", **traits):
    uuid = f"{kind}-00000000-0000-0000-0000-{number:012d}"
    usual = {"name": "Pretend T4", "memory": T4_MEMORY, "free": traits.get("memory", T4_MEMORY)}
    return {"uuid": uuid, "split": False, "denied": False, "cores": None, **usual, **traits}


def pretend(*devices):
    """The variables that give a process these GPUs. A None removes the variable."""
    path = [str(Path(__file__).parent / "pretend_gpu"), os.environ.get("PYTHONPATH")]
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
        "PRETEND_GPUS": json.dumps(devices),
        "PRETEND_GPU_LEDGER": f"/tmp/pretend-gpus-{secrets.token_hex(8)}",
        "CUDA_VISIBLE_DEVICES": None,
    }
