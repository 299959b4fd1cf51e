"""Values in a plan that only its node can know, such as a free port or the memory that it was given."""

import re
from collections.abc import Mapping
from typing import Any

_PLACEHOLDER = re.compile(r"<daskup:([a-z_]+)(?:\*([\d.e-]+))?>")


def placeholder(name: str, factor: float | None = None) -> str:
    """With a factor it stands for that share of a number, and at least 1."""
    return f"<daskup:{name}{'' if factor is None else f'*{factor:.6g}'}>"


def fill_in(data: Any, values: Mapping[str, str | int]) -> Any:
    def value_of(match: re.Match[str]) -> str:
        value = values.get(match[1], match[0])
        return str(max(1, int(value * float(match[2]))) if match[2] and isinstance(value, int) else value)

    if isinstance(data, dict):
        return {key: fill_in(each, values) for key, each in data.items()}
    if isinstance(data, list):
        return [fill_in(each, values) for each in data]
    return _PLACEHOLDER.sub(value_of, data) if isinstance(data, str) else data
