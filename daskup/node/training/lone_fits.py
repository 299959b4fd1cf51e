"""Lets a fit that has only one worker take its library's path for a single GPU.

Both libraries would otherwise pass every step's sums through NCCL, to nobody, and cuML's forest would use one
CUDA stream in place of four.
"""

import sys
from functools import wraps
from importlib import import_module
from typing import Any

from distributed import get_worker

from ..import_hooks import when_imported

_XGBOOST = "xgboost.dask"
_FORESTS = "cuml.dask.ensemble.base"
# This is cuML's default.
_FOREST_STREAMS = 4


def skip_lone_collectives() -> None:
    when_imported(_XGBOOST, _leave_xgboosts_collective)
    when_imported(_FORESTS, _fit_forests_alone)


def _leave_xgboosts_collective() -> None:
    """It joins first, so that the tracker ends. NCCL would start only at the first sum."""
    context, collective = sys.modules[_XGBOOST].CommunicatorContext, sys.modules["xgboost.collective"]
    enter = context.__enter__

    def enter_and_leave_if_alone(self: Any) -> Any:
        arguments = enter(self)
        if collective.get_world_size() == 1:
            collective.finalize()
        return arguments

    context.__enter__ = enter_and_leave_if_alone


def _fit_forests_alone() -> None:
    names = vars(sys.modules[_FORESTS])
    get_state, fit = names.get("get_raft_comm_state"), names.get("_func_fit")
    if not (get_state and fit):
        return  # In an image with an older cuML, forests have no collective.

    @wraps(fit)
    def fit_forest(session: bytes, *arguments: Any, **options: Any) -> Any:
        state = get_state(session, get_worker())
        if state.get("nworkers") != 1:
            return fit(session, *arguments, **options)
        # A forest that gets no handle makes its own.
        handle, state["handle"] = state["handle"], None
        try:
            # Each stream needs a thread of OpenMP's, and Dask allows one. This limit is the task's alone.
            with import_module("threadpoolctl").threadpool_limits(_FOREST_STREAMS, "openmp"):
                return fit(session, *arguments, **options)
        finally:
            state["handle"] = handle

    names["_func_fit"] = fit_forest
