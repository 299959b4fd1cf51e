"""Reads files onto the GPU with the values and types that pandas finds in them."""

from collections.abc import Callable
from typing import Any
from zoneinfo import ZoneInfo

import dask.config
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask._collections import new_collection
from dask.core import flatten
from dask.dataframe.dask_expr.io.parquet import ReadParquet

from .pandas_exprs import AsPandasReads, on_gpu
from .pandas_frames import dtypes_by_name, is_cudf, kind

# dask-cudf's. Dask's own would make four times as many partitions.
_CSV_BLOCK = "256 MiB"
_PANDAS_ONLY_OPTIONS = ("dtype_backend", "categories", "arrow_to_pandas")


def read(name: str, stock: Callable[..., Any], /, *arguments: Any, **given: Any) -> Any:
    """cuDF's parsers guess other types than pandas', and round decimal fractions differently."""
    if str(given.get("engine")).startswith("cudf"):
        return stock(*arguments, **given)
    if name == "read_csv" and len(arguments) < 2:
        given = {"blocksize": _CSV_BLOCK} | given
    return _by_pandas(name, *arguments, **given)


def read_parquet(stock: Callable[..., Any], /, *arguments: Any, **given: Any) -> Any:
    is_for_pandas = any(given.get(name) for name in _PANDAS_ONLY_OPTIONS) or given.get("engine") == "pyarrow"
    if not is_for_pandas:
        try:
            frame = stock(*arguments, **given)
        except (TypeError, NotImplementedError):  # cuDF lacks a column's type.
            pass
        else:
            if not is_cudf(frame._meta):
                return frame
            if (expr := _with_pandas_types(frame, given.get("filters") or [])) is not None:
                return new_collection(expr)
    return _by_pandas("read_parquet", *arguments, **given | {"engine": "pyarrow"})


def _with_pandas_types(frame: Any, filters: list[Any]) -> Any:
    """None if only pandas' reader will do, as for categories, nullable types and bytes."""
    (reader,) = frame.expr.find_operations(ReadParquet)
    schema, in_paths = reader._dataset_info["schema"], reader._dataset_info.get("partition_names", ())
    dtypes = schema.empty_table().to_pandas().reset_index(allow_duplicates=True).dtypes
    stored = {each.name: each.type for each in schema if each.name not in in_paths}
    wanted = {}
    for name in (*dtypes_by_name(frame._meta), frame._meta.index.name):
        dtype = dtypes.get(name) if name in stored else np.dtype(int)
        is_column = name != frame._meta.index.name
        if is_column and (kind(dtype) == "s" or _has_named_zone(dtype)):
            wanted[name] = dtype
        elif kind(dtype) in "cx" or "binary" in str(stored.get(name)):
            return None
    for name, operator, _ in flatten(filters, container=list):
        # cuDF's filter drops missing text, and compares times without their zone.
        found = kind(dtypes.get(name)) if name in stored else "i"
        if found in "cx" or (operator == "!=" and found not in "iuf"):
            return None
    kept = [name for name in dtypes_by_name(frame._meta) if name in stored][:1] if in_paths else []
    return AsPandasReads(frame.expr, wanted, kept) if kept or not in_paths else None


def _has_named_zone(dtype: Any) -> bool:
    return isinstance(dtype, pd.DatetimeTZDtype) and (
        isinstance(dtype.tz, ZoneInfo) or str(dtype.tz) == "UTC"
    )


def _by_pandas(name: str, /, *arguments: Any, **given: Any) -> Any:
    with dask.config.set({"dataframe.backend": "pandas"}):
        return on_gpu(getattr(dd, name)(*arguments, **given))
