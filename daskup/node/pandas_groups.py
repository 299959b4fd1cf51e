"""The group-bys that cuDF is known to compute as pandas does."""

from typing import Any

from dask._collections import new_collection
from dask.dataframe.dask_expr._groupby import GroupBy

from .pandas_exprs import FloatsForNulls, without_nans
from .pandas_rules import KEYS, are, is_column, kinds, listed, operand_kind

# The types that each aggregation takes.
_AGGREGATIONS = {
    "count": KEYS + "cd",
    "size": KEYS + "cdx",
    "sum": "bifd",
    "mean": "if",
    "min": "ifMs",
    "max": "ifMs",
    "first": "ifMs",
    "last": "ifMs",
    "var": "if",
    "std": "if",
    "nunique": "is",
    # Only dask-cudf has this one.
    "collect": KEYS + "cdx",
}
METHODS = {"agg", "aggregate", *_AGGREGATIONS} - {"collect"}
_LAYOUT_OPTIONS = {"split_every", "split_out", "shuffle_method"}


def aggregate(
    stock: Any,
    frame: Any,
    grouping: dict[str, Any],
    selection: Any,
    name: str,
    /,
    *given: Any,
    **keywords: Any,
) -> Any:
    """`stock` is dask-cudf's `groupby`. Returns None to leave the step to pandas."""
    keys = listed(grouping["by"])
    labels = [key for key in keys if not is_column(key)]
    key_kinds = "".join(operand_kind(frame, key) for key in keys if is_column(key))
    if labels and frame.ndim == 1:
        return None
    if not are(key_kinds + (kinds(frame, labels) if labels else ""), KEYS + "c"):
        return None
    if grouping.get("observed") is False or grouping.get("dropna") is False:
        return None
    options = {key: keywords.pop(key) for key in _LAYOUT_OPTIONS & set(keywords)}
    if frame.ndim == 1:
        columns = [None]
    else:
        columns = [each for each in frame.columns if each not in labels] if selection is None else selection
    wanted = _wanted(listed(columns), name, given, keywords)
    if not all(are(kinds(frame, column), _AGGREGATIONS.get(how, "")) for column, how in wanted):
        return None
    groups = stock(new_collection(without_nans(frame.expr, labels)), **grouping)
    groups = groups if selection is None else groups[selection]
    # dask-cudf's own `aggregate` takes no named aggregations, and for a variance it changes its input.
    is_dasks = name in ("agg", "aggregate") and (keywords or {"std", "var"} & {how for _, how in wanted})
    method = GroupBy.aggregate if is_dasks else getattr(type(groups), name)
    return new_collection(FloatsForNulls(method(groups, *given, **keywords, **options)))


def _wanted(columns: list[Any], name: str, given: Any, named: dict[str, Any]) -> list[tuple[Any, Any]]:
    """Pairs of a column and an aggregation."""
    if name not in ("agg", "aggregate"):
        how = "unknown" if given or named else name
        return [(column, how) for column in columns] if how in _AGGREGATIONS else [(None, how)]
    if named:
        return [each if isinstance(each, tuple) else (columns[0], each) for each in named.values()]
    (spec,) = given
    by_column = spec if isinstance(spec, dict) else dict.fromkeys(columns, spec)
    return [(column, how) for column, hows in by_column.items() for how in listed(hows)]
