"""A join that does not claim to have shuffled its rows when it has broadcast one side."""

# Dask's expressions list their parameters in class attributes.
# ruff: noqa: RUF012

from functools import cached_property
from typing import Any

from dask.dataframe.dask_expr import _merge
from dask.dataframe.dask_expr._expr import Blockwise, Index, Projection


class Merge(_merge.Merge):
    """After Dask's own, a later join or group-by may skip its shuffle, and miss rows or repeat groups."""

    @property
    def _is_broadcast(self) -> bool:
        has_several = max(self.left.npartitions, self.right.npartitions) > 1
        return bool(has_several and (self._is_single_partition_broadcast or self.is_broadcast_join))

    @property
    def unique_partition_mapping_columns_from_shuffle(self) -> Any:
        return set() if self._is_broadcast else super().unique_partition_mapping_columns_from_shuffle

    def pass_types_to(self, other: Any) -> None:
        """Spare the same join, of these inputs' columns or fewer, the kernels that work out its types."""
        if "_meta" in vars(other) or "_meta" not in vars(self) or self.how == "leftsemi":
            return
        sides = [(self.left, other.left), (self.right, other.right)]
        if any(old.ndim != 2 or not _is_in_order(new.columns, old.columns) for old, new in sides):
            return
        kept = {*other.left.columns, *other.right.columns}
        # A name that both sides have gets a suffix, unless it is a key.
        if len(self.columns) == len({*self.left.columns, *self.right.columns}) and kept <= set(self.columns):
            vars(other)["_meta"] = self._meta[[name for name in self.columns if name in kept]]

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        result = super()._simplify_up(parent, dependents)  # type: ignore[no-untyped-call]
        # It is this join with filtered inputs, or a selection from this join with narrower ones.
        join = result.frame if isinstance(result, Projection | Index) else result
        if isinstance(join, Merge):
            self.pass_types_to(join)
        return result

    def _lower(self) -> Any:
        lowered = super()._lower()  # type: ignore[no-untyped-call]
        if "_meta" in vars(self):  # On cuDF it is slow to work out again.
            vars(lowered).setdefault("_meta", self._meta)
        return Unshuffled(lowered) if self._is_broadcast else lowered


def _is_in_order(some: list[Any], every: list[Any]) -> bool:
    return some == [name for name in every if name in some]


def _same(frame: Any) -> Any:
    return frame


class Unshuffled(Blockwise):
    """It hides what the step before it claims about its partitions."""

    _parameters = ["frame"]
    operation = staticmethod(_same)

    @cached_property
    def _meta(self) -> Any:
        return self.frame._meta
