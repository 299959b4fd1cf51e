"""Applies Dask's own rewriting rules in less time than Dask's optimizer, and fuses without repeating work.

Dask learns a step's types by running it on two rows, which on cuDF launches kernels, and it does so again
whenever anything before that step changes. Here a step keeps its types while its inputs keep theirs.
"""

import weakref
from collections import defaultdict
from collections.abc import Callable
from graphlib import TopologicalSorter
from itertools import starmap
from typing import Any

import dask.config
from dask._expr import Expr, collect_dependents
from dask.dataframe.dask_expr._expr import Fused, is_valid_blockwise_op
from dask.dataframe.dask_expr._groupby import GroupbyAggregationBase

from ..pandas_compat.joins import Merge

# Given a step and the steps that use each other step, it returns an equivalent step, or None.
Rule = Callable[[Any, Any], Any]


def simplify(plan: Any) -> Any:
    return _rewrite(plan, _simplified)


def lower(plan: Any) -> Any:
    """Turn a simplified plan into steps that have tasks."""
    if dask.config.get("optimization.tune.active", True):
        plan = _rewrite(plan, _tuned)
    return simplify(_rewrite(plan, _lowered))


def fuse(plan: Any) -> Any:
    """Make one task of each chain of steps on a partition.

    Dask also takes in the side of a join that has one partition, so that every task reads that table again.
    """
    steps = {each._name: each for each in plan.walk()}
    inputs = {name: [each._name for each in step.dependencies()] for name, step in steps.items()}
    order = list(TopologicalSorter(inputs).static_order())
    # For each step, the last step of its chain, and the chains that use it.
    end_of: dict[str, str] = {}
    users: dict[str, set[str]] = defaultdict(set)
    for name in reversed(order):
        (end, *others) = users[name] or [name]
        pair = steps[name], steps[end]
        is_link = not others and all(map(is_valid_blockwise_op, pair))
        end_of[name] = end if is_link and pair[0].npartitions == pair[1].npartitions else name
        for each in inputs[name]:
            users[each].add(end_of[name])
    fused: dict[str, Any] = {}
    chains: dict[str, list[Any]] = defaultdict(list)
    for name in order:
        operands = [
            fused[each._name] if isinstance(each, Expr) and each._name in inputs[name] else each
            for each in steps[name].operands
        ]
        fused[name] = with_operands(steps[name], operands)
        (chain := chains[end_of[name]]).insert(0, fused[name])
        if end_of[name] == name and len(chain) > 1:
            inside = {each._name for each in chain}
            outside = {each._name: each for link in chain for each in link.dependencies()}
            fused[name] = Fused(chain, *(each for key, each in outside.items() if key not in inside))
    return fused[plan._name]


def with_operands(step: Any, operands: list[Any]) -> Any:
    """The new inputs must give the same rows as the old ones."""
    changed = [
        (old, new)
        for old, new in zip(step.operands, operands, strict=True)
        if isinstance(old, Expr) and old._name != new._name
    ]
    if not changed:
        return step
    result = type(step)(*operands)
    if "_meta" in vars(step) and (_names_its_columns(step) or all(starmap(_have_same_columns, changed))):
        vars(result).setdefault("_meta", step._meta)
    elif isinstance(step, Merge):
        step.pass_types_to(result)
    return result


def _names_its_columns(step: Any) -> bool:
    """Whether its types stay, whichever other columns its input has."""
    return isinstance(step, GroupbyAggregationBase) and isinstance(step.arg, dict)


def _have_same_columns(old: Any, new: Any) -> bool:
    """Some of Dask's rules reorder the columns, and count on a later step to put them back."""
    return old._meta is new._meta or (old.ndim == new.ndim and old.columns == new.columns)


def _rewrite(plan: Any, rule: Rule) -> Any:
    seen: set[str] = set()
    while plan._name not in seen:
        seen.add(plan._name)
        plan = _rewrite_once(plan, rule, collect_dependents(plan), {})
    return plan


def _rewrite_once(step: Any, rule: Rule, dependents: Any, done: dict[str, Any]) -> Any:
    if step._name not in done:
        new: Any = rule(step, dependents)
        if "_meta" in vars(step) and _names_its_columns(step) and _names_its_columns(new):
            vars(new).setdefault("_meta", step._meta)
        operands = list(new.operands)
        for place, each in enumerate(operands):
            if isinstance(each, Expr):
                dependents[each._name].append(weakref.ref(new))
                operands[place] = _rewrite_once(each, rule, dependents, done)
        done[step._name] = with_operands(new, operands)
    return done[step._name]


def _simplified(step: Any, dependents: Any) -> Any:
    step = _or_same(step._simplify_down(), step)
    return _first_change(step, lambda child: child._simplify_up(step, dependents))


def _tuned(step: Any, _: Any) -> Any:
    step = _or_same(step._tune_down(), step)
    return _first_change(step, lambda child: child._tune_up(step))


def _lowered(step: Any, _: Any) -> Any:
    return _or_same(step._lower(), step)


def _first_change(step: Any, rewrite: Callable[[Any], Any]) -> Any:
    results = (_or_same(rewrite(each), step) for each in step.dependencies())
    return next((each for each in results if each._name != step._name), step)


def _or_same(new: Any, step: Any) -> Any:
    return step if new is None else new
