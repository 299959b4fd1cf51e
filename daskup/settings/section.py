"""The base of every group of settings, and how settings are named."""

import re

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def sections_of(model: type[Section]) -> dict[str, type[Section]]:
    return {
        name: field.annotation
        for name, field in model.model_fields.items()
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section)
    }


def fold(name: str) -> str:
    """`rmmPoolSize`, `rmm_pool_size` and `--rmm-pool-size` are one name."""
    return re.sub(r"[-_]", "", name).lower()


def config_path(*fields: str) -> str:
    return "daskup:" + ".".join(map(to_camel, fields))


def option_path(field: str) -> str:
    return config_path("worker_options", field)
