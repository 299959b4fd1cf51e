"""Readies a client that has a GPU of its own for the cluster's cuDF frames."""

import logging
import os
from importlib import import_module
from importlib.util import find_spec

from daskup.record import Expectations

log = logging.getLogger(__name__)


def prepare_cudf(expected: Expectations) -> bool:
    """Returns whether this process can build dask-cudf collections."""
    if expected.engine != "cudf" or not find_spec("dask_cudf") or not _has_gpu():
        return False
    if expected.cudf_spill:
        import cudf

        # Frames from a process that spills load only in another that does.
        cudf.set_option("spill", True)
        if import_module("cudf.core.buffer.spill_manager").get_global_manager() is None:
            log.warning(
                "daskup: cuDF was used before connect, with spilling off, so the cluster's cuDF frames "
                "will not load here. Connect first, or start Python with CUDF_SPILL=on."
            )
            cudf.set_option("spill", False)
            return False
    return True


def _has_gpu() -> bool:
    from daskup.settings.values import BadValueError
    from daskup.targets.local.gpus import NoGpuError, find_gpus

    try:
        return bool(find_gpus(os.environ.get("CUDA_VISIBLE_DEVICES")))
    except (NoGpuError, BadValueError):
        return False
