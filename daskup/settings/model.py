"""`Settings`: the common keys, and those of every target in the registry."""

from typing import TYPE_CHECKING

from pydantic import create_model

from daskup.backends.registry import TARGETS, all_targets
from daskup.settings.common import CommonSettings
from daskup.settings.section import Section, sections_of

__all__ = ["Settings", "keys_in_order"]

if TYPE_CHECKING:
    from daskup.backends.registry import Settings
else:
    # A base must come after its subclasses, so the deepest models go first.
    _models = dict.fromkeys(target.settings for target in all_targets().values())
    Settings = create_model("Settings", __base__=tuple(sorted(_models, key=lambda each: -len(each.__mro__))))


def keys_in_order(model: type[Section]) -> list[str]:
    """List a model's fields as people see them, where each target's section comes before those it shares."""
    if model is not Settings:
        return list(model.model_fields)
    last = [name for name in sections_of(model) if name not in CommonSettings.model_fields]
    last.sort(key=lambda name: TARGETS.index(name) if name in TARGETS else len(TARGETS))
    return [name for name in model.model_fields if name not in last] + last
