"""Collections whose `compute()` plans for the GPUs, and fuses a chain of steps into one task.

Dask's own fuses only in `persist()`.
"""

from typing import Any

import dask.config
import dask.dataframe as dd
import pandas as pd
from dask._collections import new_collection
from dask.base import get_scheduler
from dask.core import flatten
from dask.dataframe.dask_expr import _merge, _shuffle
from dask.dataframe.dask_expr._collection import Scalar as StockScalar
from dask.dataframe.dask_expr._expr import Fused
from dask.dataframe.dask_expr.io import FusedIO
from dask.utils import shorten_traceback

from ..pandas_compat import joins, sorting
from ..spec import FUSING_KEY
from . import optimizer
from .query_plan import fit_to_gpus

_CORRECTED: dict[type, Any] = {_merge.Merge: joins.Merge, _shuffle.SortValues: sorting.SortValues}


class Computing:
    """A mixin for Dask's collections."""

    expr: Any

    def compute(self, **options: Any) -> Any:
        if not self._is_ours() or options.keys() - {"scheduler"}:
            return super().compute(**options)  # type: ignore[misc]
        plan = optimizer.fuse(_lowered(self.expr.finalize_compute()))
        get: Any = get_scheduler(scheduler=options.get("scheduler"), collections=[self])
        with shorten_traceback():
            (result,) = get(plan, list(flatten(plan.__dask_keys__())))
        return result

    def optimize(self, fuse: bool = True) -> Any:
        """`persist()` calls this."""
        if not self._is_ours():
            return super().optimize(fuse)  # type: ignore[misc]
        plan = _lowered(self.expr)
        return new_collection(optimizer.fuse(plan) if fuse else plan)

    def _is_ours(self) -> bool:
        """A plan that has been optimized before has steps inside steps, which only Dask can rewrite."""
        is_wanted = dask.config.get("optimization.fuse.active", None) is not False
        is_fresh = not any(isinstance(each, Fused | FusedIO) for each in self.expr.walk())
        return is_wanted and is_fresh and bool(dask.config.get(FUSING_KEY, False))


def _lowered(plan: Any) -> Any:
    return optimizer.lower(fit_to_gpus(optimizer.simplify(plan)))


class DataFrame(Computing, dd.DataFrame):
    pass


class Series(Computing, dd.Series):
    pass


class Scalar(Computing, StockScalar):
    pass


def corrected(step: Any) -> Any:
    """Replace a step that Dask gets wrong on any backend."""
    ours = _CORRECTED.get(type(step))
    if ours is None:
        return step
    result = ours(*step.operands)
    vars(result).setdefault("_meta", step._meta)
    return result


def collection_of(step: Any) -> Any:
    """cuDF's frames get theirs in `pandas_compat.collections`."""
    if isinstance(step._meta, pd.DataFrame):
        return DataFrame(corrected(step))
    return Series(step) if isinstance(step._meta, pd.Series) else Scalar(step)
