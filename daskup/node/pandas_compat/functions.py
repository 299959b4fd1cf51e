"""Chooses whether a function for `map_partitions` is given cuDF's frames or pandas'.

No rule can watch what it does with them, so this goes by the names in its code. It gets cuDF's if it was
written for the GPU, or if it only adds, multiplies, compares, filters and sums columns of numbers.
"""

import dis
from collections.abc import Iterator
from functools import cache, partial
from importlib import import_module
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import pandas as pd
from dask.dataframe.dask_expr._collection import FrameBase
from dask.dataframe.dask_expr._expr import Expr
from dask.utils import M, methodcaller

from .frames import dtypes_by_name, is_cudf, kind

GPU_PACKAGES = {"cudf", "cugraph", "cuml", "cupy", "cupyx", "dask_cudf", "numba", "pylibcudf", "rmm"}
_EXACT_NAMES = {"abs", "assign", "copy", "count", "head", "isna", "len", "notna", "reset_index", "sum"}
_EXACT_OPERATORS = {"+", "-", "*", "&", "|", "+=", "-=", "*=", "[]"}
# Dask's own steps use these, as for the divisions of a sort.
_USED_BY_DASK = (len, M.min, M.max)
_MOST_ITEMS = 1000
_DASKS_OPTIONS = {"meta", "parent_meta", "token", "required_columns"}


def is_for_gpu(func: Any, /, *arguments: Any, **keywords: Any) -> bool:
    """Whether the function or its arguments refer to a GPU library, or to a method that only cuDF has."""
    if any(func is each for each in _USED_BY_DASK) or (
        isinstance(func, FunctionType) and package_of(func) == "dask"
    ):
        return True
    parts = _parts_of_call(func, arguments, keywords)
    return bool(_names(parts) & _gpu_names()) or any(package_of(part) in GPU_PACKAGES for part in parts)


def is_plain(frame: Any, func: Any, /, *arguments: Any, **keywords: Any) -> bool:
    """Whether the function does only what cuDF gets right."""
    parts = _parts_of_call(func, arguments, keywords)
    metas = [each._meta for each in (frame, *parts) if isinstance(each, FrameBase | Expr)]
    if not all(is_cudf(meta) and (meta.ndim == 2 or kind(meta.dtype) in "if") for meta in metas):
        return False
    columns = [pair for meta in metas if meta.ndim == 2 for pair in dtypes_by_name(meta).items()]
    others = {name for name, dtype in columns if kind(dtype) not in "if"}
    numbers = {name for name, _ in columns if name not in others}
    known = {name for part in parts if isinstance(part, FunctionType) for name in part.__globals__}
    allowed = _EXACT_NAMES | ((numbers | known) - _pandas_names() - others)
    return _names(parts) <= allowed and all(_is_exact(part, others) for part in parts)


def _parts_of_call(func: Any, arguments: Any, keywords: dict[str, Any]) -> list[Any]:
    given = [value for name, value in keywords.items() if name not in _DASKS_OPTIONS]
    return list(_parts([func, *arguments, *given], {}))


def _names(parts: list[Any]) -> set[str]:
    return {name for part in parts if isinstance(part, CodeType) for name in part.co_names}


def _is_exact(part: Any, other_columns: set[Any]) -> bool:
    if isinstance(part, CodeType):
        steps = list(dis.get_instructions(part))
        # A comparison may be of the whole frame, and cuDF's is right only for numbers.
        if other_columns and any(each.opname == "COMPARE_OP" for each in steps):
            return False
        return {each.argrepr for each in steps if each.opname == "BINARY_OP"} <= _EXACT_OPERATORS
    if isinstance(part, str):
        return part not in other_columns
    return part is None or isinstance(part, int | float | FunctionType | FrameBase | Expr)


def _parts(values: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """Yield the functions in a value, their code, and the values that they refer to."""
    for value in values:
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, list | tuple) and len(value) <= _MOST_ITEMS:
            yield from _parts(value, seen)
        elif isinstance(value, partial):
            yield from _parts([value.func, *value.args, *value.keywords.values()], seen)
        elif isinstance(value, methodcaller):
            yield compile(value.method, "<method>", "eval")
        else:
            yield value
            yield from _parts(_referred_to(value), seen)


def _referred_to(value: Any) -> list[Any]:
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, CodeType):
        return list(value.co_consts)
    if isinstance(value, FunctionType):
        names = [name for name in _names_in(value.__code__) if name in value.__globals__]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        # Libraries such as pandas and Dask mention cuDF without being written for it.
        is_library = package_of(value) in ("dask", "pandas")
        return [pd] if is_library else [value.__code__, *map(value.__globals__.get, names), *cells, *defaults]
    return [type(value).__call__] if callable(value) and not isinstance(value, type) else []


def _names_in(code: CodeType) -> Iterator[str]:
    """List the names of the globals that the code loads."""
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def package_of(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0]
    owner = value if isinstance(value, type | FunctionType) else type(value)
    return str(owner.__module__).partition(".")[0]


@cache
def _pandas_names() -> set[str]:
    return {name for each in (pd.DataFrame, pd.Series, pd.Series.str, pd.Series.dt) for name in dir(each)}


@cache
def _gpu_names() -> set[str]:
    """List the GPU packages that a function may import, and the methods that only cuDF has."""
    cudf, text = import_module("cudf"), import_module("cudf.core.accessors").StringMethods
    methods = {name for each in (cudf.DataFrame, cudf.Series, text) for name in dir(each)}
    return GPU_PACKAGES | (methods - _pandas_names())
