"""Reads files onto the GPU with the values and types that pandas finds in them."""

from collections.abc import Callable
from typing import Any

import dask.config
import dask.dataframe as dd
from dask._collections import new_collection
from dask.core import flatten
from dask.dataframe.dask_expr.io.parquet import ReadParquet

from .exprs import AsPandasReads, on_gpu
from .frames import dtypes_by_name, is_cudf, kind

# This is dask-cudf's default. Dask's own would make four times as many partitions.
_CSV_BLOCK = "256 MiB"
_PANDAS_ONLY_OPTIONS = ("dtype_backend", "categories", "arrow_to_pandas")


def read(name: str, stock: Callable[..., Any], /, *arguments: Any, **given: Any) -> Any:
    """cuDF's parsers guess other types than pandas', and round decimal fractions differently."""
    if str(given.get("engine")).startswith("cudf"):
        return stock(*arguments, **given)
    if name == "read_csv" and len(arguments) < 2:
        given = {"blocksize": _CSV_BLOCK} | given
    return on_gpu(_on_host(name, *arguments, **given))


def to_backend(stock: Callable[..., Any], data: Any, /, **options: Any) -> Any:
    moved = data if options else on_gpu(data)
    return moved if is_cudf(moved._meta) and not options else stock(data, **options)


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
    frame = _on_host("read_parquet", *arguments, **given | {"engine": "pyarrow"})
    (reader,) = frame.expr.find_operations(ReadParquet)
    # Dask's types do not say that categories are ordered, which cuDF would forget.
    fields = [each for each in reader._dataset_info["schema"] if each.name in dtypes_by_name(frame._meta)]
    return frame if any(getattr(each.type, "ordered", False) for each in fields) else on_gpu(frame)


def _with_pandas_types(frame: Any, filters: list[Any]) -> Any:
    """Return None if only pandas can read the data: time zones, categories, nullable types and bytes."""
    (reader,) = frame.expr.find_operations(ReadParquet)
    schema, in_paths = reader._dataset_info["schema"], reader._dataset_info.get("partition_names", ())
    dtypes = schema.empty_table().to_pandas().reset_index(allow_duplicates=True).dtypes
    stored = {each.name: each.type for each in schema if each.name not in in_paths}
    kinds = {name: "x" if "binary" in str(stored[name]) else kind(dtypes.get(name)) for name in stored}
    columns = [name for name in dtypes_by_name(frame._meta) if name in stored]
    conditions = [each for each in flatten(filters, container=list) if each[0] in stored]
    used = [*columns, frame._meta.index.name, *(name for name, _, _ in conditions)]
    if any(kinds[name] in "cx" for name in used if name in stored) or (in_paths and not columns):
        return None
    # cuDF's filter drops missing text and times.
    if any(operator == "!=" and kinds[name] not in "iuf" for name, operator, _ in conditions):
        return None
    texts = [name for name in columns if kinds[name] == "s"]
    return AsPandasReads(frame.expr, texts, columns[:1] if in_paths else [])


def _on_host(name: str, /, *arguments: Any, **given: Any) -> Any:
    with dask.config.set({"dataframe.backend": "pandas"}):
        return getattr(dd, name)(*arguments, **given)
