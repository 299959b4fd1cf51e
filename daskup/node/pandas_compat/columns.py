"""Steps on one column that cuDF gets right only for some values, so that each partition is checked.

A step has a name, such as `__add__` or `str.upper`. Its function here gives pandas' result from the GPU, or
None, and then pandas computes that partition.
"""

import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from .frames import floats_for_nulls, is_cudf, kind, to_cudf, to_pandas

COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
SUMS_AND_PRODUCTS = ("__add__", "__radd__", "__sub__", "__rsub__", "__mul__", "__rmul__")
LOGIC = ("__and__", "__or__", "__xor__")
DIVISIONS = ("__truediv__", "__rtruediv__")
WHOLE_DIVISIONS = ("__floordiv__", "__mod__")
DATE_FIELDS = tuple(
    f"dt.{name}"
    for name in (
        "year",
        "quarter",
        "month",
        "day",
        "hour",
        "minute",
        "second",
        "dayofweek",
        "weekday",
        "dayofyear",
    )
)
TEXT_TESTS = ("str.contains", "str.match", "str.startswith", "str.endswith")
ASCII_STEPS = ("str.upper", "str.lower", "str.strip", "str.lstrip", "str.rstrip")
_NOT_PRINTABLE_ASCII = "[^ -~]"
# Regex engines agree on alternatives of plain characters and dots, each of which may repeat.
_RUN = r"(?:[A-Za-z0-9 _,:;#@%&=/<>!'\".-][*+]?)+"
SIMPLE_PATTERN = re.compile(rf"\^?{_RUN}(?:\|{_RUN})*")


def compute_step(column: Any, other: Any, name: str) -> Any:
    """`other` is an operator's second operand, or a method's arguments and keywords."""
    column, other = floats_for_nulls(column), floats_for_nulls(other)
    if not is_cudf(other) or column.index is other.index or column.index.equals(other.index):
        try:
            if (result := _ON_GPU[name](column, other, name)) is not None:
                return result
        except MemoryError:
            raise
        except Exception:  # Falling back to pandas gives the answer, or the right error.
            pass
    return to_cudf(_call(to_pandas(column), to_pandas(other), name))


def _call(column: Any, other: Any, name: str) -> Any:
    found = attrgetter(name)(column)
    if name.startswith("__"):
        return found(other)
    return found if other is None else found(*other[0], **other[1])


def _compare(column: Any, other: Any, name: str) -> Any:
    if kind(column.dtype) == "M" and isinstance(other, str):
        other = pd.Timestamp(other)
    if kind(column.dtype) in "Mm" and not _fit_one_unit(column, other):
        return None
    result = _call(column, other, name)
    return result.fillna(name == "__ne__") if result.hasnans else result


def _add_or_multiply(column: Any, other: Any, name: str) -> Any:
    if kind(column.dtype) == "M":
        if not _fit_one_unit(column, other):
            return None
        # pandas raises if the extremes overflow, where cuDF would wrap around.
        for each in _extremes(other):
            _call(_extremes(column), each, name)
    return _call(column, other, name)


def _fit_one_unit(column: Any, other: Any) -> bool:
    """cuDF converts both sides to the finer unit, which can overflow: nanoseconds span only 584 years."""
    theirs = other if is_cudf(other) else pd.Series([other])
    are_fine = ["[ns]" in str(each.dtype) for each in (column, theirs)]
    if are_fine[0] != are_fine[1]:
        _extremes(other if are_fine[0] else column).dt.as_unit("ns")  # It raises if they do not fit.
    return kind(theirs.dtype) in "Mm"


def _extremes(value: Any) -> Any:
    if not is_cudf(value):
        return pd.Series([value])
    return pd.Series([value.min(), value.max()] if value.count() else [], dtype=value.dtype)


def _logic(column: Any, other: Any, name: str) -> Any:
    return None if column.hasnans or (is_cudf(other) and other.hasnans) else _call(column, other, name)


def _divide(column: Any, other: Any, name: str) -> Any:
    result = _call(column, other, name)
    # Where there are infinities, cuDF may change the sign of every row.
    return None if len(result) and (result.abs() == np.inf).any() else result


def _divide_whole(column: Any, other: Any, name: str) -> Any:
    if is_cudf(other):
        is_safe = kind(other.dtype) == "i" and (other > 0).all()
    else:
        is_safe = isinstance(other, int | np.signedinteger) and other > 0
    return _call(column, other, name) if is_safe and kind(column.dtype) == "i" else None


def _square(column: Any, other: Any, name: str) -> Any:
    return column * column


def _cast(column: Any, other: Any, name: str) -> Any:
    source, target = kind(column.dtype), other[0][0]
    if source == "b" and column.hasnans:
        return None
    if source == "M":
        return column.astype(target) if _fit_one_unit(column, np.zeros(1, target)[0]) else None
    if source not in "biufs":
        return None
    if target in (str, "str"):
        return column.astype(target) if source in "ius" else None
    if source == "s":
        return None
    if source == "f" and np.dtype(target).kind in "iu":
        limits = np.iinfo(target)
        if len(column) and (column.hasnans or not limits.min < column.min() <= column.max() < limits.max):
            return None
    return column.astype(target)


def _round(column: Any, other: Any, name: str) -> Any:
    """Round as NumPy does. cuDF rounds the fraction alone, which gives other results near a half."""
    scale = 10.0 ** other[0][0]
    return _divide((column * scale).round(), scale, "__truediv__") if column.dtype == "float64" else None


def _test_text(column: Any, other: Any, name: str) -> Any:
    result = _call(column, other, name)
    return result.fillna(False) if result.hasnans else result


def _if_ascii(column: Any, other: Any, name: str) -> Any:
    return None if column.str.contains(_NOT_PRINTABLE_ASCII).any() else _call(column, other, name)


def _whole_numbers(dtype: str) -> Callable[[Any, Any, str], Any]:
    return lambda column, other, name: floats_for_nulls(_call(column, other, name).astype(dtype))


_ON_GPU: dict[str, Callable[[Any, Any, str], Any]] = {
    **dict.fromkeys(COMPARISONS, _compare),
    **dict.fromkeys(SUMS_AND_PRODUCTS, _add_or_multiply),
    **dict.fromkeys(LOGIC, _logic),
    **dict.fromkeys(("dt.floor", "fillna", "str.slice", "str.replace"), _call),
    **dict.fromkeys(DIVISIONS, _divide),
    **dict.fromkeys(WHOLE_DIVISIONS, _divide_whole),
    **dict.fromkeys(DATE_FIELDS, _whole_numbers("int32")),
    **dict.fromkeys(TEXT_TESTS, _test_text),
    **dict.fromkeys(ASCII_STEPS, _if_ascii),
    "str.len": _whole_numbers("int64"),
    "__pow__": _square,
    "astype": _cast,
    "round": _round,
}
