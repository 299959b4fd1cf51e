"""Reads stored data, which another release may have written."""

from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T")


def from_stored(kind: type[T], data: Mapping[str, Any]) -> T:
    """A dataclass from the fields that it knows, so a release can add one that has a default."""
    return kind(**{name: data[name] for name in vars(kind)["__dataclass_fields__"] if name in data})
