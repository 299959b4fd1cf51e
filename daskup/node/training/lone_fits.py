"""Lets a fit that has only one worker take its library's path for a single GPU.

Both libraries would otherwise pass every step's sums through NCCL, to nobody, and cuML's forest would use one
CUDA stream in place of four.
"""

import sys
from typing import Any

from ..import_hooks import when_imported

_XGBOOST = "xgboost.dask"
_FORESTS = "cuml.dask.ensemble.base"


def skip_lone_collectives() -> None:
    when_imported(_XGBOOST, _leave_xgboosts_collective)
    when_imported(_FORESTS, _withhold_forests_handle)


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


def _withhold_forests_handle() -> None:
    """A forest that gets no handle makes its own."""
    names = vars(sys.modules[_FORESTS])
    # In an image with an older cuML, forests have no collective.
    if get_state := names.get("get_raft_comm_state"):

        def get_lone_state(*arguments: Any, **options: Any) -> Any:
            state = get_state(*arguments, **options)
            return state | {"handle": None} if state.get("nworkers") == 1 else state

        names["get_raft_comm_state"] = get_lone_state
