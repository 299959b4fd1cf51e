"""The group-bys that cuDF is known to compute as pandas does."""

from typing import Any

from dask._collections import new_collection
from dask.dataframe.dask_expr._groupby import GroupBy

from .exprs import FloatsForNulls, ZerosForNulls, without_nans
from .frames import dtypes_by_name
from .rules import ANY, KEYS, are, kinds, listed

# The types that each aggregation takes.
_AGGREGATIONS = {
    "count": ANY,
    "size": ANY,
    "sum": "bifdO",
    "mean": "if",
    "min": "ifMs",
    "max": "ifMs",
    "first": "ifMs",
    "last": "ifMs",
    "median": "if",
    "var": "if",
    "std": "if",
    "nunique": "is",
    # Only dask-cudf has this one.
    "collect": ANY,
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
    if (
        frame.ndim == 1
        or not all(isinstance(key, str) for key in keys)
        or not are(kinds(frame, keys), KEYS + "c")
    ):
        return None
    if grouping.get("observed") is False or grouping.get("dropna") is False:
        return None
    options = {key: keywords.pop(key) for key in _LAYOUT_OPTIONS & set(keywords)}
    columns = [each for each in frame.columns if each not in keys] if selection is None else selection
    wanted = _wanted(listed(columns), name, given, keywords)
    if not all(are(kinds(frame, [column]), _AGGREGATIONS.get(how, "")) for column, how in wanted):
        return None
    groups = stock(new_collection(without_nans(frame.expr, keys)), **grouping)
    groups = groups if selection is None else groups[selection]
    # dask-cudf's own `aggregate` takes neither names nor a list of columns, and a variance changes its input.
    is_beyond = keywords or isinstance(selection, list) or {"std", "var"} & {how for _, how in wanted}
    is_dasks = name in ("agg", "aggregate") and is_beyond
    method = GroupBy.aggregate if is_dasks else getattr(type(groups), name)
    result = method(groups, *given, **keywords, **options).expr
    if any(how == "sum" for _, how in wanted):  # cuDF's sum of no values is null.
        found = zip(dtypes_by_name(result._meta), wanted, strict=True)
        result = ZerosForNulls(result, [label for label, (_, how) in found if how == "sum"])
    return new_collection(FloatsForNulls(result))


def _wanted(columns: list[Any], name: str, given: Any, named: dict[str, Any]) -> list[tuple[Any, Any]]:
    """List the requested aggregations, as pairs of a column and a function's name."""
    if name not in ("agg", "aggregate"):
        return [(column, "with options" if given or named else name) for column in columns]
    if named:
        return [each if isinstance(each, tuple) else (columns[0], each) for each in named.values()]
    (spec,) = given
    by_column = spec if isinstance(spec, dict) else dict.fromkeys(columns, spec)
    return [(column, how) for column, hows in by_column.items() for how in listed(hows)]
