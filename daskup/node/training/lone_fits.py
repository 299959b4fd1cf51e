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
_COLLECTIVE = "xgboost.collective"
# A worker gets this key in place of a tracker's address.
_ALONE = "daskup_alone"
_FORESTS = "cuml.dask.ensemble.base"
# This is cuML's default.
_FOREST_STREAMS = 4


def skip_lone_tracker() -> None:
    """This is the scheduler's half. Joining a tracker takes 40 ms, and opens three ports."""
    when_imported(_XGBOOST, _start_no_tracker_for_one)


def skip_lone_collectives() -> None:
    when_imported(_COLLECTIVE, _join_no_collective_alone)
    when_imported(_FORESTS, _fit_forests_alone)


def _start_no_tracker_for_one() -> None:
    names = vars(sys.modules[_XGBOOST])
    if not (start := names.get("_try_start_tracker")):
        return  # The name is private, and a fit also works with a tracker.

    def start_for_several(n_workers: int, *more: Any, **options: Any) -> Any:
        return {_ALONE: 1} if n_workers == 1 else start(n_workers, *more, **options)

    names["_try_start_tracker"] = start_for_several


def _join_no_collective_alone() -> None:
    context = sys.modules[_COLLECTIVE].CommunicatorContext
    enter = context.__enter__
    context.__enter__ = lambda self: self.args if _ALONE in self.args else enter(self)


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
