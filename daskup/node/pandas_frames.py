"""Moves single partitions between cuDF and pandas, and evens out how the two mark missing values.

cuDF has nulls in every type, and NaN beside them. pandas has only NaN, so its integers become floats.
"""

import sys
from collections.abc import Iterable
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
    """NumPy's letter for its own types, s for text, c for categories, d for decimals, and x for the rest."""
    if isinstance(dtype, np.dtype):
        return dtype.kind
    if isinstance(dtype, pd.StringDtype):
        return "x" if dtype.na_value is pd.NA else "s"
    name = type(dtype).__name__
    return "c" if name == "CategoricalDtype" else "d" if name.startswith("Decimal") else "x"


def to_pandas(data: Any) -> Any:
    return data.to_pandas() if is_cudf(data) else data


def to_cudf(data: Any) -> Any:
    return import_module("cudf").from_pandas(data, nan_as_null=True) if is_pandas(data) else data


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
    if data.ndim == 1:
        return data.astype("float64") if kind(data.dtype) in "iu" and data.hasnans else data
    names = [name for name, dtype in data.dtypes.items() if kind(dtype) in "iu" and data[name].hasnans]
    return data.astype(dict.fromkeys(names, "float64")) if names else data


def nulls_for_nans(data: Any, columns: Iterable[Any]) -> Any:
    """cuDF hashes, joins and sorts NaN as a value apart from null."""
    if data.ndim == 1:
        return data.nans_to_nulls()
    data = data.copy(deep=False)
    for name in columns:
        if name in data.columns:
            data[name] = data[name].nans_to_nulls()
    return data
