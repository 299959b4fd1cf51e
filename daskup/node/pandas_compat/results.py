"""Chooses whether `compute()` gives cuDF's frames or pandas'.

No rule can watch what happens to a result, and cuDF's own methods differ from pandas' without a word. So only
code that was written for the GPU gets cuDF's, which goes by the names in it, as for `map_partitions`.
"""

import inspect
import sys
import traceback
import weakref
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import filterfalse, takewhile
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from dask.dataframe.dask_expr._repartition import Repartition

from .exprs import ToCudf, ToPandas
from .frames import is_cudf
from .functions import GPU_PACKAGES, package_of
from .preload import is_following

# Numba is mostly used for CPUs.
_PACKAGES = GPU_PACKAGES - {"numba"}
_METHODS = {"to_cupy", "to_dlpack", "to_pandas", "values_host"}
_OWN_MODULES = (f"{__name__.rsplit('.', 2)[0]}.", "dask.", "distributed.")
_NAMED = (str, ModuleType, type, FunctionType)
_HANDING_BACK = {"compute", "head", "tail"}


def with_chosen_result(step: Any) -> Any:
    """`dask.compute` and `Client.compute` pass over the collection, and ask its step for the last one.

    A strong reference would keep persisted data until Python collects garbage.
    """
    vars(step)["finalize_compute"] = partial(_last_step, weakref.ref(step))
    return step


def _last_step(reference: Any) -> Any:
    step = reference()
    if not (is_following() and is_cudf(step._meta)) or _is_called_for_gpu():
        return type(step).finalize_compute(step)
    return step.frame.finalize_compute() if isinstance(step, ToCudf) else ToPandas(Repartition(step, 1))


def _is_called_for_gpu() -> bool:
    frames = [frame for frame, _ in traceback.walk_stack(inspect.currentframe())]
    # Dask computes some values for its own use, such as the bounds of a sort.
    is_for_dask = any(
        _module_of(each).startswith("dask.dataframe.") and each.f_code.co_name not in _HANDING_BACK
        for each in takewhile(_is_own, frames)
    )
    callers = list(filterfalse(_is_own, frames))
    # A notebook's earlier cells have left only their variables, and a thread's stack may lack the script.
    variables = [vars(sys.modules["__main__"]), *(each.f_globals for each in callers)]
    return (
        is_for_dask
        or any(_mentions_gpu(each.f_code) for each in callers)
        or any(map(_has_gpu_name, variables))
    )


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_own(frame: FrameType) -> bool:
    return _module_of(frame).startswith(_OWN_MODULES)


def _has_gpu_name(variables: dict[str, Any]) -> bool:
    """Data does not count, since an array of CuPy may have come unasked. `isinstance` could wake a proxy."""
    named = (each for each in list(variables.values()) if issubclass(type(each), _NAMED))
    return not _PACKAGES.isdisjoint(each if isinstance(each, str) else package_of(each) for each in named)


@lru_cache(256)
def _mentions_gpu(code: CodeType) -> bool:
    return any(
        _METHODS.intersection(each.co_names)
        or _PACKAGES.intersection(name.partition(".")[0] for name in each.co_names)
        or _PACKAGES.intersection(_texts(each.co_consts))
        for each in _with_inner(code)
    )


def _texts(constants: tuple[Any, ...]) -> Iterator[str]:
    for each in constants:
        yield from _texts(each) if isinstance(each, tuple) else [each] if isinstance(each, str) else ()


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _with_inner(each)
