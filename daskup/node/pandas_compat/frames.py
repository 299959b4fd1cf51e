"""Moves single partitions between cuDF and pandas, and evens out how the two mark missing values.

cuDF has nulls in every type, and NaN beside them. pandas has only NaN, so its integers become floats.
"""

import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd


def is_cudf(data: Any) -> bool:
    cudf = sys.modules.get("cudf")
    return (
        cudf is not None
        and hasattr(type(data), "to_pandas")
        and isinstance(data, cudf.DataFrame | cudf.Series | cudf.Index)
    )


def is_pandas(data: Any) -> bool:
    return isinstance(data, pd.DataFrame | pd.Series | pd.Index) and not is_cudf(data)


def kind(dtype: Any) -> str:
    """Return NumPy's letter for its types, s for text, c for categories, d for decimals, and else x."""
    if isinstance(dtype, np.dtype):
        return dtype.kind
    if isinstance(dtype, pd.StringDtype):
        return "x" if dtype.na_value is pd.NA else "s"
    name = type(dtype).__name__
    return "c" if name == "CategoricalDtype" else "d" if name.startswith("Decimal") else "x"


def to_pandas(data: Any, objects: Iterable[Any] = ()) -> Any:
    """`objects` names columns that pandas holds as objects. cuDF reads Parquet's dates as timestamps."""
    if not is_cudf(data):
        return data
    return _changed(data.to_pandas(), objects, lambda each: each.dt.date if kind(each.dtype) == "M" else each)


def to_cudf(data: Any) -> Any:
    if not is_pandas(data):
        return data
    cudf, dtypes = import_module("cudf"), dtypes_by_name(data)
    if any(getattr(each, "ordered", False) for each in _dtypes(data)):
        raise TypeError(
            "cuDF forgets the order of categories when it joins partitions. Use to_backend('pandas')."
        )
    index = getattr(data, "index", data)
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):  # In this mode cuDF refuses a frequency.
        labels = type(index)(index, freq=None)
        data = labels if isinstance(data, pd.Index) else data.set_axis(labels)
    # Booleans with missing values are objects in pandas, which cuDF takes only by way of Arrow.
    flags = [name for name, dtype in dtypes.items() if kind(dtype) == "O" and _are_flags(data, name)]
    result = cudf.from_pandas(_changed(data, flags, lambda each: each.notna()), nan_as_null=True)

    def with_nulls(column: Any) -> Any:
        values = import_module("pyarrow").array(_column(data, column.name), from_pandas=True)
        return cudf.Series(values, index=column.index, name=column.name)

    return _changed(result, flags, with_nulls)


def dtypes_by_name(data: Any) -> dict[Any, Any]:
    """Return the types of a frame's columns, or the one type of a series. An index has none."""
    if data.ndim == 1:
        return {data.name: data.dtype} if hasattr(data, "index") else {}
    try:
        return dict(data.dtypes.items())
    except TypeError:  # In this mode cuDF does not list the types that pandas lacks.
        return {name: data[name].dtype for name in data.columns}


def _column(data: Any, name: Any) -> Any:
    return data if data.ndim == 1 else data[name]


def _are_flags(data: Any, name: Any) -> bool:
    return bool(pd.api.types.infer_dtype(_column(data, name)) == "boolean")


def _changed(data: Any, names: Iterable[Any], change: Callable[[Any], Any]) -> Any:
    """Return a copy in which `change` is applied to each named column that exists."""
    if not (names := list(names)):
        return data
    if data.ndim == 1:
        return change(data) if data.name in names else data
    data = data.copy(deep=False)
    for name in names:
        if name in data.columns:
            data[name] = change(data[name])
    return data


def fits_cudf(data: Any) -> bool:
    """Whether cuDF can hold data of these types as it is. Python objects could be anything."""
    dtypes = _dtypes(data)
    if any(kind(each) == "O" for each in dtypes):
        return False
    try:
        return _dtypes(to_cudf(data[:0] if data.ndim == 1 else data.iloc[:0]).to_pandas()) == dtypes
    except Exception:  # cuDF refuses types with errors of many kinds.
        return False


def _dtypes(data: Any) -> list[Any]:
    if isinstance(data, pd.Index):
        return list(data.dtypes) if isinstance(data, pd.MultiIndex) else [data.dtype]
    return [*(data.dtypes if data.ndim == 2 else [data.dtype]), *_dtypes(data.index)]


def floats_for_nulls(data: Any) -> Any:
    """Integers that have nulls become floats."""
    if not is_cudf(data):
        return data
    whole = [name for name, dtype in dtypes_by_name(data).items() if kind(dtype) in "iu"]
    return _changed(
        data, [each for each in whole if _column(data, each).hasnans], lambda each: each.astype("float64")
    )


def as_pandas_reads(data: Any, texts: Iterable[Any]) -> Any:
    """Text that an older pandas wrote is of type object in cuDF, and `str` in pandas."""
    found = dtypes_by_name(data)
    objects = [name for name in texts if name in found and kind(found[name]) == "O"]
    return floats_for_nulls(_changed(data, objects, lambda each: each.astype("str")))


def zeros_for_nulls(data: Any, columns: Iterable[Any]) -> Any:
    return _changed(data, columns, lambda each: each.fillna(0) if each.hasnans else each)


def require_mask(column: Any) -> Any:
    if column.hasnans:
        raise ValueError("Cannot mask with non-boolean array containing NA / NaN values")
    return column


def nulls_for_nans(data: Any, columns: Iterable[Any]) -> Any:
    """cuDF hashes, joins and sorts NaN as a value apart from null."""
    return _changed(data, columns, lambda each: each.nans_to_nulls())
