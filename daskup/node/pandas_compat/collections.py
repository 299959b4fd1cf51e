"""dask-cudf's collections, whose methods use cuDF where a rule allows it, and pandas otherwise.

A step in pandas takes only the columns that it needs to the host. Its result goes back to the GPU, unless
cuDF cannot hold it.
"""

from collections.abc import Callable, Iterator
from functools import partial, partialmethod, wraps
from importlib import import_module
from inspect import getattr_static, signature
from types import FunctionType
from typing import Any

import dask.dataframe as dd
import pandas as pd
from dask._collections import new_collection
from dask._dispatch import get_collection_type
from dask.dataframe.dask_expr import _expr as dx
from dask.dataframe.dask_expr._collection import FrameBase
from dask.dataframe.dask_expr._concat import Concat
from dask.dataframe.dask_expr._dummies import GetDummies
from dask.dataframe.dask_expr._groupby import GroupBy
from dask.dataframe.dask_expr._merge import Merge
from dask.dataframe.dask_expr._merge_asof import MergeAsof
from dask.dataframe.dask_expr._reductions import PivotTable

from ..gpu import computing
from . import group_rules, rules
from .exprs import FloatsForNulls, NullsForNans, ToPandas, on_gpu, on_pandas, without_nans
from .frames import dtypes_by_name, is_cudf
from .functions import is_for_gpu, is_plain
from .preload import is_following
from .results import with_chosen_result
from .rules import ACCESSOR_RULES, EXACT_UFUNCS, RULES, are, kinds, listed

# These leave the values alone, or are made of other methods.
_UNCHANGED = {
    *("add_prefix", "add_suffix", "drop", "items", "pop", "reset_index", "select_dtypes", "squeeze"),
    *("to_frame", "to_series", "head", "tail", "get_partition", "repartition", "copy", "pipe"),
    *("clear_divisions", "compute_current_divisions", "enforce_runtime_divisions"),
    *(
        "compute",
        "persist",
        "optimize",
        "simplify",
        "lower_once",
        "to_backend",
        "to_delayed",
        "to_dask_array",
    ),
    *("analyze", "explain", "pprint", "visualize", "to_html", "to_string"),
    *("memory_usage", "memory_usage_per_partition", "to_orc"),
}
_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow", "and", "or", "xor")
_SPECIAL = {
    *(f"__{side}{name}__" for name in _OPERATORS for side in ("", "r")),
    *(name for name in RULES if name.startswith("__")),
}
_COMBINING = ("assign", "combine_first", "fillna", "groupby", "isin", "join", "mask", "merge", "where")
# `dd.to_datetime` and the like are functions, so they are known by the expressions that they make.
_CHECKED = (
    Merge,
    Concat,
    dx.MapPartitions,
    dx.UFuncElemwise,
    dx.ToDatetime,
    dx.ToNumeric,
    dx.ToTimedelta,
    dx.MapOverlap,
    GetDummies,
    MergeAsof,
    PivotTable,
)


def _try_gpu(rule: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    try:
        return rule(*arguments, **keywords)
    except MemoryError:
        raise
    except Exception:  # Falling back to pandas gives the answer, or the right error.
        return None


def _from_pandas(result: Any) -> Any:
    if isinstance(result, FrameBase):
        return on_gpu(result)
    if type(result) in (list, tuple):
        return type(result)(map(_from_pandas, result))
    is_part = type(result).__module__.startswith("dask.dataframe") and not isinstance(result, type)
    return _OnPandas(result) if is_part else result


def _call_pandas(method: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return _from_pandas(method(*on_pandas(arguments), **on_pandas(keywords)))


class _OnPandas:
    """Wraps an accessor, window, group-by or indexer of a collection that was converted to pandas."""

    def __init__(self, part: Any) -> None:
        self._part = part

    def __getattr__(self, name: str) -> Any:
        if name == "_part":  # It is being unpickled.
            raise AttributeError(name)
        found = getattr(self._part, name)
        is_method = callable(found) and not isinstance(found, FrameBase)
        return wraps(found)(partial(_call_pandas, found)) if is_method else _from_pandas(found)

    def __getitem__(self, key: Any) -> Any:
        return _call_pandas(self._part.__getitem__, key)

    def __dir__(self) -> list[str]:
        return dir(self._part)


class _Accessor:
    """Wraps the `str`, `dt` or `cat` accessor."""

    def __init__(self, column: Any, name: str) -> None:
        getattr(column._meta.to_series() if isinstance(column, dd.Index) else column._meta, name)
        self._column, self._name = column, name

    def _on_pandas(self) -> Any:
        return _OnPandas(getattr(on_pandas(self._column), self._name))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        step = f"{self._name}.{name}"
        if step in ACCESSOR_RULES and kinds(self._column) == ("s" if self._name == "str" else "M"):
            return partial(self._call, name)
        field = rules.date_field(self._column, step)
        return getattr(self._on_pandas(), name) if field is None else field

    def _call(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        result = _try_gpu(ACCESSOR_RULES[f"{self._name}.{name}"], self._column, *arguments, **keywords)
        return getattr(self._on_pandas(), name)(*arguments, **keywords) if result is None else result

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and key.step is None and self._name == "str":
            return self.slice(key.start or 0, key.stop)
        return self._on_pandas()[key]

    def __dir__(self) -> list[str]:
        return dir(self._on_pandas())


class _GroupBy:
    def __init__(self, stock: Any, frame: Any, grouping: dict[str, Any], selection: Any = None) -> None:
        self._stock, self._frame, self._grouping, self._selection = stock, frame, grouping, selection

    def _on_pandas(self) -> Any:
        groups = on_pandas(self._frame).groupby(**on_pandas(self._grouping))
        return _OnPandas(groups if self._selection is None else groups[self._selection])

    def __getitem__(self, key: Any) -> "_GroupBy":
        if missing := [name for name in listed(key) if name not in self._frame.columns]:
            raise KeyError(f"Columns not found: {missing}")
        return _GroupBy(self._stock, self._frame, self._grouping, key)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in group_rules.METHODS:
            return partial(self._call, name)
        if self._frame.ndim == 2 and name in self._frame.columns and not hasattr(GroupBy, name):
            return self[name]
        return getattr(self._on_pandas(), name)

    def _call(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        groups = self._stock, self._frame, self._grouping, self._selection
        result = _try_gpu(group_rules.aggregate, *groups, name, *arguments, **keywords)
        return getattr(self._on_pandas(), name)(*arguments, **keywords) if result is None else result

    def __dir__(self) -> list[str]:
        return dir(self._on_pandas())


class _Loc:
    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __getitem__(self, key: Any) -> Any:
        frame = self._frame
        rows, names = key if isinstance(key, tuple) and len(key) == 2 else (key, None)
        is_whole = isinstance(rows, slice) and rows == slice(None)
        is_mask = rules.is_column(rows) and kinds(rows) == "b"
        if (is_whole or is_mask) and (names is None or isinstance(names, str | list)):
            chosen = frame[rows] if is_mask else frame
            return chosen if names is None else chosen[names]
        return _OnPandas(on_pandas(frame).loc)[key]


def _guarded(name: str, stock: Any) -> Any:
    @wraps(stock)
    def method(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if not is_following():
            return stock(self, *arguments, **keywords)
        # Setting a column that cuDF cannot hold has made the frame a pandas one.
        if is_cudf(self._meta):
            if name in _OWN_METHODS:
                return _OWN_METHODS[name](stock, self, *arguments, **keywords)
            if name in RULES and (result := _by_rule(name, stock, self, arguments, keywords)) is not None:
                return result
        return _call_pandas(getattr(on_pandas(self), name), *arguments, **keywords)

    return method


def _by_rule(name: str, stock: Any, frame: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    arguments, keywords = map(on_gpu, arguments), {key: on_gpu(each) for key, each in keywords.items()}
    return _try_gpu(RULES[name], stock, frame, *arguments, **keywords)


def _assign(stock: Any, frame: Any, /, **values: Any) -> Any:
    if any(map(callable, values.values())):  # Each function sees the columns before it.
        for name, value in values.items():
            frame = frame.assign(**{name: value(frame) if callable(value) else value})
        return frame
    result = _by_rule("assign", stock, frame, (), values)
    return _call_pandas(on_pandas(frame).assign, **values) if result is None else result


def _map_partitions(stock: Any, frame: Any, /, func: Any, *arguments: Any, **keywords: Any) -> Any:
    if is_for_gpu(func, *arguments, **keywords):
        return stock(frame, func, *arguments, **keywords)
    result = _try_gpu(RULES["map_partitions"], stock, frame, func, *arguments, **keywords)
    return (
        _call_pandas(on_pandas(frame).map_partitions, func, *arguments, **keywords)
        if result is None
        else result
    )


def _groupby(stock: Any, frame: Any, /, *arguments: Any, **keywords: Any) -> Any:
    grouping = signature(stock).bind(frame, *arguments, **keywords).arguments
    del grouping["self"]
    grouping |= grouping.pop("kwargs", {})
    return _GroupBy(stock, frame, grouping)


def _to_parquet(stock: Any, frame: Any, /, *arguments: Any, **keywords: Any) -> Any:
    # cuDF writes durations as times of day, and its summary of the files does not mix with Arrow's.
    has_summary = keywords.get("append") or keywords.get("write_metadata_file")
    if has_summary or keywords.get("engine") == "pyarrow" or not are(kinds(frame), "biufMsdO"):
        return on_pandas(frame).to_parquet(*arguments, **keywords)
    keywords["engine"] = import_module(".writer", __package__).ParquetEngine
    return stock(frame, *arguments, **keywords)


_OWN_METHODS: dict[str, Any] = {
    "assign": _assign,
    "groupby": _groupby,
    "map_partitions": _map_partitions,
    "to_parquet": _to_parquet,
}


def _guarded_property(name: str, stock_class: type, make: Callable[[Any], Any]) -> property:
    def get(self: Any) -> Any:
        if is_following():
            return make(self) if is_cudf(self._meta) else getattr(on_pandas(self), name)
        return getattr(stock_class(self.expr), name)

    return property(get)


def _property_on_pandas(name: str, frame: Any) -> Any:
    return _from_pandas(getattr(on_pandas(frame), name))


def _subclass(stock: type) -> type:
    members: dict[str, Any] = {"__module__": __name__, "__hash__": stock.__hash__}
    # Setting `columns` or a column gives a collection a new step.
    members["expr"] = property(lambda self: with_chosen_result(self._expr))
    is_column = issubclass(stock, dd.Series)
    for name in dir(stock):
        is_guarded = name in _SPECIAL or not (name.startswith("_") or name in _UNCHANGED)
        is_method = isinstance(getattr_static(stock, name), FunctionType | partialmethod)
        if is_method and (is_guarded or (is_column and name == "__iter__")):
            members[name] = _guarded(name, getattr(stock, name))
    properties: dict[str, Callable[[Any], Any]] = {"loc": _Loc}
    if is_column:
        properties |= {name: partial(_Accessor, name=name) for name in ("str", "dt", "cat")}
        for name in ("is_monotonic_increasing", "is_monotonic_decreasing"):
            properties[name] = partial(_property_on_pandas, name)
    members |= {name: _guarded_property(name, stock, make) for name, make in properties.items()}
    return type(stock.__name__, (computing.Computing, stock), members)


def _host_subclass(stock: type) -> type:
    """A frame that cuDF cannot hold stays with pandas, and must still work with those on the GPU."""

    def mixing(method: Any) -> Any:
        @wraps(method)
        def mixed(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if is_following():
                arguments, keywords = on_pandas((arguments, keywords))
            return method(self, *arguments, **keywords)

        return mixed

    def to_parquet(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Dask would choose cuDF's writer by the backend in its config."""
        return dd.to_parquet(self, *arguments, **{"engine": "pyarrow"} | keywords)

    names = [name for name in (*_SPECIAL, *_COMBINING) if hasattr(stock, name)]
    members = {name: mixing(getattr(stock, name)) for name in names}
    members |= {"to_parquet": to_parquet} if hasattr(stock, "to_parquet") else {}
    return type(stock.__name__, (stock,), members | {"__module__": __name__, "__hash__": stock.__hash__})


def _checked(expr: Any) -> Any:
    """Return the expression, or a replacement that gives pandas' answer."""
    made = type(expr)
    if made not in _CHECKED or not any(is_cudf(each._meta) for each in expr.dependencies()):
        return expr
    if made is Merge:
        if _try_gpu(rules.can_join, expr):
            sides = (
                without_nans(expr.left, listed(expr.left_on)),
                without_nans(expr.right, listed(expr.right_on)),
            )
            joined = computing.corrected(Merge(*sides, *expr.operands[2:]))
            if expr.how == "right":  # cuDF may put the keys first.
                joined = joined[Merge(*on_pandas(expr.operands)).columns]
            return joined if expr.how in ("inner", "leftsemi") else FloatsForNulls(joined)
    elif made is Concat:
        first, *rest = (each._meta for each in expr.dependencies())
        if expr.axis == 0 and all(_is_same_table(first, each) for each in rest):
            return expr
    elif made is dx.MapPartitions:
        arguments, keywords = (expr.func, *expr.args[1:]), expr.kwargs or {}
        if is_for_gpu(*arguments, **keywords) or is_plain(expr.frame, *arguments, **keywords):
            return expr
    elif made is dx.UFuncElemwise and expr.func in EXACT_UFUNCS and isinstance(expr.frame, NullsForNans):
        return expr
    return on_gpu(new_collection(made(*on_pandas(expr.operands)))).expr


def _is_same_table(ours: Any, theirs: Any) -> bool:
    if not is_cudf(theirs) or ours.ndim != theirs.ndim or ours.index.dtype != theirs.index.dtype:
        return False
    if ours.ndim == 1:
        return bool(ours.dtype == theirs.dtype)
    return list(dtypes_by_name(ours).items()) == list(dtypes_by_name(theirs).items())


def _collection(subclass: type, expr: Any) -> Any:
    checked = computing.corrected(_checked(expr) if is_following() else expr)
    return subclass(checked) if is_cudf(checked._meta) else new_collection(checked)


def _host_collection(subclass: type, expr: Any) -> Any:
    """A function may give cuDF's frames under a `meta` of pandas', as that of XGBoost's `predict` does."""
    is_unsure = type(expr) is dx.MapPartitions and any(is_cudf(each._meta) for each in expr.dependencies())
    return subclass(ToPandas(expr) if is_unsure and is_following() else computing.corrected(expr))


def _with_subclasses(parent: Any) -> Iterator[type]:
    yield parent
    for child in parent.__subclasses__():
        yield from _with_subclasses(child)


_stock = import_module("dask_cudf.core")
DataFrame, Series, Index = map(_subclass, (_stock.DataFrame, _stock.Series, _stock.Index))
_HOST_FRAME, _HOST_SERIES = map(_host_subclass, (computing.DataFrame, computing.Series))


def register() -> None:
    get_collection_type.register(pd.DataFrame, lambda _: partial(_host_collection, _HOST_FRAME))
    get_collection_type.register(pd.Series, lambda _: partial(_host_collection, _HOST_SERIES))
    cudf = import_module("cudf")
    for partition, subclass in ((cudf.DataFrame, DataFrame), (cudf.Series, Series), (cudf.Index, Index)):
        # Dask remembers what it found for each subclass.
        get_collection_type.register(
            tuple(_with_subclasses(partition)), lambda _, subclass=subclass: partial(_collection, subclass)
        )


register()
