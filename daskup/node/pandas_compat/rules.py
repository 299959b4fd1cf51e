"""The steps that cuDF is known to compute as pandas does. Every other step is computed with pandas.

A rule takes dask-cudf's own method, the collection and the user's arguments. It returns the result, or None
to leave the step to pandas. So does a call that does not fit the rule's signature. Types are given by the
letters of `frames.kind`. tests/gpu/lines holds each rule against pandas.
"""

import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
from dask._collections import new_collection
from dask.dataframe.dask_expr._collection import FrameBase, Index, Scalar, Series
from dask.dataframe.dask_expr._expr import And, Invert, Isin, IsNa, NotNull, Or, are_co_aligned

from . import columns
from .exprs import ColumnStep, RequireMask, Variance, without_nans
from .frames import dtypes_by_name, is_cudf, kind
from .functions import is_plain as is_plain_function

Method = Callable[..., Any]
Rule = Callable[..., Any]

KEYS = "biufMms"
ANY = KEYS + "cdxO"
_SCALARS: tuple[tuple[Any, str], ...] = (
    (bool | np.bool_, "b"),
    (np.timedelta64 | datetime.timedelta, "m"),
    (int | np.signedinteger, "i"),
    (float | np.floating, "f"),
    (str, "s"),
    (np.datetime64 | datetime.datetime, "M"),
    (Decimal, "d"),
)
_NUMBER_PAIRS = {"ii", "if", "fi", "ff", "uu", "uf", "fu"}
_COMPARABLE = _NUMBER_PAIRS | {"bb", "ss", "MM", "Ms", "mm", "dd", "di"}
_UFUNC_OPERATORS = {np.add: "add", np.subtract: "sub", np.multiply: "mul", np.true_divide: "truediv"}
EXACT_UFUNCS = (np.sqrt, np.floor, np.ceil, np.absolute)


def kinds(frame: Any, names: Any = None) -> str:
    """Return the kind of every column, or of the named ones. A name may also be the index's."""
    meta = frame._meta
    if meta.ndim == 1:
        return kind(meta.dtype)
    dtypes = {meta.index.name: meta.index.dtype} | dtypes_by_name(meta)
    return "".join(kind(dtypes[name]) for name in (meta.columns if names is None else listed(names)))


def listed(names: Any) -> list[Any]:
    return list(names) if isinstance(names, list | tuple) else [names]


def are(found: str, allowed: str) -> bool:
    return set(found) <= set(allowed)


def is_column(value: Any) -> bool:
    return isinstance(value, Series) and not isinstance(value, Index) and is_cudf(value._meta)


def operand_kind(frame: Any, value: Any) -> str:
    """Return the kind of a scalar, or of a column that is partitioned like the frame. Anything else is x."""
    if isinstance(value, Scalar):
        value = value._meta
    elif is_column(value):
        return kinds(value) if are_co_aligned(frame.expr, value.expr) else "x"
    if getattr(value, "tzinfo", None):
        return "x"
    return next((letter for types, letter in _SCALARS if isinstance(value, types)), "x")


def _step(column: Any, name: str, other: Any) -> Any:
    return new_collection(ColumnStep(column, other, name)) if is_column(column) else None


def _method_step(column: Any, name: str, *arguments: Any, **keywords: Any) -> Any:
    return _step(column, name, (arguments, keywords))


def _when(is_exact: Callable[..., Any]) -> Rule:
    def rule(stock: Method, frame: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return stock(frame, *arguments, **keywords) if is_exact(frame, *arguments, **keywords) else None

    return rule


def _keyed(keys_of: Callable[..., Any], allowed: str = KEYS) -> Rule:
    """Make the rule for a step that compares the rows' keys, or looks for missing values."""

    def rule(stock: Method, frame: Any, /, *arguments: Any, **keywords: Any) -> Any:
        keys = keys_of(*arguments, **keywords)
        if not are(kinds(frame, keys), allowed) or isinstance(frame, Index):
            return None
        frame = new_collection(without_nans(frame.expr, None if keys is None else listed(keys)))
        return stock(frame, *arguments, **keywords)

    return rule


def _operator(name: str, pairs: set[str], on_frames: bool = False) -> Rule:
    def rule(stock: Method, frame: Any, other: Any) -> Any:
        theirs = operand_kind(frame, other)
        # A plain integer takes the column's type.
        found = {"uu" if ours == "u" and type(other) is int else ours + theirs for ours in kinds(frame)}
        if not found <= pairs:
            return None
        if frame.ndim == 2:
            is_plain = on_frames and are(kinds(frame), "if") and not isinstance(other, FrameBase)
            return stock(frame, other) if is_plain else None
        return _step(frame, name, other)

    return rule


def _power(stock: Method, frame: Any, other: Any) -> Any:
    is_square = type(other) is int and other == 2 and kinds(frame) in ("i", "f")
    return _step(frame, "__pow__", other) if is_square else None


def _ufunc(stock: Method, frame: Any, ufunc: Any, how: str, *inputs: Any) -> Any:
    if how != "__call__":
        return None
    if ufunc in _UFUNC_OPERATORS and isinstance(inputs[0], np.number) and frame.dtype in ("int64", "float64"):
        return getattr(frame, f"__r{_UFUNC_OPERATORS[ufunc]}__")(inputs[0])
    if ufunc not in EXACT_UFUNCS or not are(kinds(frame), "f"):
        return None
    frame = new_collection(without_nans(frame.expr))  # Beside nulls, cuDF would take NaN for 0.
    return stock(frame, ufunc, how, frame)


def _is_complete(value: Any) -> bool:
    """Return whether these booleans cannot have missing values. Those from a file or a join can."""
    expr = getattr(value, "expr", value)
    if isinstance(expr, ColumnStep):
        return expr.step in (*columns.COMPARISONS, *columns.TEXT_TESTS, *columns.LOGIC)
    return isinstance(expr, And | Or | Invert | Isin | IsNa | NotNull | RequireMask | bool)


def _as_mask(column: Any) -> Any:
    return column if _is_complete(column) else new_collection(RequireMask(column))


def _logic(name: str) -> Rule:
    def rule(stock: Method, frame: Any, other: Any) -> Any:
        if not is_column(frame) or kinds(frame) + operand_kind(frame, other) != "bb":
            return None
        # Dask moves the parts of its own `&` and `|` in front of a join.
        return (
            stock(frame, other) if _is_complete(frame) and _is_complete(other) else _step(frame, name, other)
        )

    return rule


def _invert(stock: Method, frame: Any) -> Any:
    return stock(_as_mask(frame)) if is_column(frame) and kinds(frame) == "b" else None


def _select(stock: Method, frame: Any, key: Any) -> Any:
    if isinstance(key, FrameBase):
        return stock(frame, _as_mask(key)) if is_column(key) and operand_kind(frame, key) == "b" else None
    return stock(frame, key) if frame.ndim == 2 and not isinstance(key, slice) else None


def _assign(stock: Method, frame: Any, /, **values: Any) -> Any:
    def is_plain(value: Any) -> bool:
        if is_column(value):
            return bool(are_co_aligned(frame.expr, value.expr))
        return operand_kind(frame, value) in "bifs"

    return stock(frame, **values) if all(map(is_plain, values.values())) else None


def _by_column(frame: Any, change: Callable[[Any, Any], Any], settings: Any) -> Any:
    """`settings` is one value for all columns, or a dictionary by column."""
    chosen = settings if isinstance(settings, dict) else dict.fromkeys(frame.columns, settings)
    return frame.assign(**{name: change(frame[name], each) for name, each in chosen.items()})


def _astype(stock: Method, frame: Any, dtypes: Any) -> Any:
    if frame.ndim == 2:
        return _by_column(frame, lambda column, dtype: column.astype(dtype), dtypes)
    if type(dtypes).__module__.startswith("cudf") and kind(dtypes) != "c":
        return stock(frame, dtypes)  # pandas has no such type.
    target = "s" if dtypes in (str, "str") else np.dtype(dtypes).kind
    allowed = {"s": "ius", "i": "biuf", "u": "bu", "f": "biuf", "M": "O"}.get(target, "")
    return _method_step(frame, "astype", dtypes) if kinds(frame) in allowed else None


def _fillna(stock: Method, frame: Any, value: Any) -> Any:
    if frame.ndim == 2 and not isinstance(value, FrameBase):
        return _by_column(frame, lambda column, each: column.fillna(each), value)
    is_plain = kinds(frame) + operand_kind(frame, value) in ("ii", "if", "fi", "ff", "ss")
    return _method_step(frame, "fillna", value) if is_plain and not isinstance(value, FrameBase) else None


def _round(stock: Method, frame: Any, decimals: int = 0) -> Any:
    is_plain = kinds(frame) == "f" and type(decimals) is int and 0 <= decimals < 16
    return _method_step(frame, "round", decimals) if is_plain else None


def _replace_where(stock: Method, frame: Any, cond: Any, other: Any = np.nan) -> Any:
    if not is_column(frame) or not is_column(cond) or operand_kind(frame, cond) != "b":
        return None
    theirs = operand_kind(frame, other)
    if is_column(other):
        is_plain = frame.dtype == other.dtype and theirs in "fs"
    else:
        is_plain = f"{frame.dtype} {theirs}" in ("float64 f", "float64 i", "int64 i", "str s")
    return stock(frame, _as_mask(cond), other) if is_plain else None


def _between(stock: Method, frame: Any, left: Any, right: Any) -> Any:
    return (frame >= left) & (frame <= right)


def _can_look_up(frame: Any, values: Any) -> bool:
    if not is_column(frame) or kinds(frame) not in "is":
        return False
    if is_column(values):
        return kinds(values) == kinds(frame)
    wanted = int if kinds(frame) == "i" else str
    return isinstance(values, list | tuple | set) and {type(each) for each in values} == {wanted}


def _reduction(allowed: str, in_frames: str) -> Rule:
    def is_exact(frame: Any, *, numeric_only: bool = False, split_every: Any = False) -> bool:
        return not isinstance(frame, Index) and are(kinds(frame), allowed if frame.ndim == 1 else in_frames)

    return _when(is_exact)


def _variance(root: bool) -> Rule:
    def rule(stock: Method, frame: Any, *, ddof: int = 1) -> Any:
        is_plain = is_column(frame) and frame.dtype in ("int64", "int32", "float64")
        return new_collection(Variance(frame, ddof, root)) if is_plain else None

    return rule


def _unique(stock: Method, frame: Any, **options: Any) -> Any:
    """cuDF's own `unique` does not return a series in its pandas-compatible mode."""
    return frame.drop_duplicates(ignore_index=True, **options) if is_column(frame) else None


def _rename_axis(stock: Method, frame: Any, *, index: Any) -> Any:
    """dask-cudf's version changes a persisted input. After a join, Dask calls it on a new frame."""
    return frame if frame._meta.index.name == index else None


def _sort_keys(
    by: Any,
    npartitions: Any = None,
    ascending: Any = True,
    *,
    ignore_index: Any = 0,
    shuffle_method: Any = None,
) -> Any:
    return by


def _index_key(other: Any, drop: bool = True, **options: Any) -> Any:
    return other


def _always(*arguments: Any, **keywords: Any) -> bool:
    return True


def _all_columns(*, split_every: Any = None, split_out: Any = None, shuffle_method: Any = None) -> None:
    return None


_ARITHMETIC = _NUMBER_PAIRS | {"dd", "di"}

RULES: dict[str, Rule] = {
    **{name: _operator(name, _COMPARABLE, on_frames=True) for name in columns.COMPARISONS},
    **{name: _operator(name, _COMPARABLE | {"cs", "ci"}, on_frames=True) for name in ("__eq__", "__ne__")},
    **{name: _operator(name, _ARITHMETIC, on_frames=True) for name in columns.SUMS_AND_PRODUCTS},
    "__add__": _operator("__add__", _ARITHMETIC | {"ss", "Mm"}, on_frames=True),
    "__sub__": _operator("__sub__", _ARITHMETIC | {"MM", "Mm"}, on_frames=True),
    **{name: _operator(name, _NUMBER_PAIRS) for name in columns.DIVISIONS},
    **{name: _operator(name, {"ii"}) for name in columns.WHOLE_DIVISIONS},
    "__pow__": _power,
    **{name: _logic(name) for name in columns.LOGIC},
    "__invert__": _invert,
    **dict.fromkeys(("__neg__", "abs"), _when(lambda frame: are(kinds(frame), "if"))),
    "__array_ufunc__": _ufunc,
    "__getitem__": _select,
    "assign": _assign,
    "astype": _astype,
    "fillna": _fillna,
    "round": _round,
    "between": _between,
    "isin": _when(_can_look_up),
    **dict.fromkeys(("where", "mask"), _replace_where),
    **dict.fromkeys(("isna", "isnull", "notnull"), _when(lambda frame: not isinstance(frame, Index))),
    "count": _reduction(ANY, ANY),
    "sum": _reduction("biufdO", "bif"),
    "mean": _reduction("bif", "if"),
    **dict.fromkeys(("min", "max"), _reduction("ifMdO", "f")),
    **dict.fromkeys(("any", "all"), _reduction("b", "b")),
    "var": _variance(root=False),
    "std": _variance(root=True),
    **dict.fromkeys(("shift", "diff"), _keyed(lambda periods=1: None, "f")),
    **dict.fromkeys(("ffill", "bfill"), _keyed(lambda: None, "f")),
    "cumsum": _when(lambda frame: is_column(frame) and frame.dtype in ("int64", "float64")),
    "dropna": _keyed(lambda *, subset=None, how="any": subset, ANY),
    "drop_duplicates": _keyed(lambda subset=None, **options: subset),
    "unique": _unique,
    "nunique": _when(lambda frame, **options: is_column(frame)),  # It drops duplicates, and counts.
    "value_counts": _keyed(lambda *, sort=None, ascending=False, **layout: _all_columns(**layout)),
    **dict.fromkeys(("nlargest", "nsmallest"), _keyed(lambda n=5, columns=None: columns, "if")),
    "sort_values": _keyed(_sort_keys),
    "set_index": _keyed(_index_key, "iuMs"),
    "shuffle": _keyed(lambda on, **options: on),
    "rename": _when(lambda frame, index=None, columns=None: index is None or isinstance(index, str)),
    "rename_axis": _rename_axis,
    "map_partitions": _when(is_plain_function),
    # `collections.py` checks the merge expression instead, since `dd.merge` makes one too.
    **dict.fromkeys(("merge", "join"), _when(_always)),
}


def _text_test(name: str) -> Callable[..., Any]:
    def rule(column: Any, pat: Any, *, regex: bool = True, na: Any = False) -> Any:
        if not isinstance(pat, str) or not pat or na is not False:
            return None
        if name in ("str.startswith", "str.endswith"):
            return _method_step(column, name, pat)
        if name == "str.contains" and not regex:
            return _method_step(column, name, pat, regex=False)
        is_simple = columns.SIMPLE_PATTERN.fullmatch(pat) and (name == "str.contains" or "|" not in pat)
        return _method_step(column, name, pat) if is_simple else None

    return rule


def _slice(column: Any, start: int = 0, stop: int | None = None) -> Any:
    is_forward = start >= 0 and (stop is None or stop >= start)
    return _method_step(column, "str.slice", start, stop) if is_forward else None


def _replace(column: Any, pat: str, repl: str, *, regex: bool = False) -> Any:
    is_literal = isinstance(pat, str) and isinstance(repl, str) and pat and not regex
    return _method_step(column, "str.replace", pat, repl, regex=False) if is_literal else None


def _without_arguments(name: str) -> Callable[..., Any]:
    return lambda column: _method_step(column, name)


def _floor(column: Any, freq: str) -> Any:
    return _method_step(column, "dt.floor", freq) if freq in ("D", "h", "min", "s") else None


# For `str` on text and `dt` on times. These rules take no method of dask-cudf's.
ACCESSOR_RULES: dict[str, Callable[..., Any]] = {
    **{name: _text_test(name) for name in columns.TEXT_TESTS},
    **{name: _without_arguments(name) for name in (*columns.ASCII_STEPS, "str.len")},
    "dt.floor": _floor,
    "str.slice": _slice,
    "str.replace": _replace,
}


def date_field(column: Any, name: str) -> Any:
    return _step(column, name, None) if name in columns.DATE_FIELDS and kinds(column) == "M" else None


def can_join(merge: Any) -> bool:
    def key_dtypes(side: Any, names: Any, is_index: bool) -> list[Any]:
        index = side._meta.index
        dtypes = {index.name: index.dtype} | dtypes_by_name(side._meta)
        return [index.dtype] if is_index else [dtypes[name] for name in listed(names)]

    left = key_dtypes(merge.left, merge.left_on, merge.left_index)
    right = key_dtypes(merge.right, merge.right_on, merge.right_index)
    return all(
        kind(ours) + kind(theirs) in ("ii", "if", "fi") or (ours == theirs and kind(ours) in KEYS)
        for ours, theirs in zip(left, right, strict=True)
    )
