"""Reads files onto the GPU with the values and types that pandas finds in them."""

from collections.abc import Callable
from typing import Any

import dask.config
import dask.dataframe as dd
from dask._collections import new_collection
from dask.dataframe.dask_expr.io.parquet import ReadParquet

from .pandas_exprs import FloatsForNulls, on_gpu
from .pandas_frames import is_cudf, kind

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
    if any(given.get(name) for name in _PANDAS_ONLY_OPTIONS) or given.get("engine") == "pyarrow":
        return _by_pandas("read_parquet", *arguments, **given)
    try:
        frame = stock(*arguments, **given)
    except (TypeError, NotImplementedError):  # cuDF lacks a column's type.
        return _by_pandas("read_parquet", *arguments, **given)
    if not is_cudf(frame._meta):
        return frame
    if _loses_types(frame):
        return _by_pandas("read_parquet", *arguments, **given | {"engine": None})
    return new_collection(FloatsForNulls(frame.expr))


def _loses_types(frame: Any) -> bool:
    """cuDF's reader drops time zones and categories, and takes bytes for text."""
    (reader,) = frame.expr.find_operations(ReadParquet)
    schema, in_paths = reader._dataset_info["schema"], reader._dataset_info.get("partition_names", ())
    fields = [each for each in schema if each.name not in in_paths]
    read = {*frame.columns, frame._meta.index.name}
    dtypes = schema.empty_table().to_pandas().reset_index(allow_duplicates=True).dtypes
    return any(
        "binary" in str(each.type) or kind(dtypes.get(each.name)) in "cx"
        for each in fields
        if each.name in read
    )


def _by_pandas(name: str, /, *arguments: Any, **given: Any) -> Any:
    with dask.config.set({"dataframe.backend": "pandas"}):
        return on_gpu(getattr(dd, name)(*arguments, **given))
