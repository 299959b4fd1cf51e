"""Writes reference.md from the settings' models, and the docstring under each field."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from pydantic.alias_generators import to_camel

from daskup.backends.registry import TARGETS, all_targets
from daskup.settings.model import Settings, keys_in_order
from daskup.settings.section import Section, config_path, sections_of

PAGE = Path(__file__).with_name("reference.md")
_OPENING = """\
# Settings

<!-- Written by `python docs/generate_reference.py`. Edit the docstrings in daskup/settings. -->

[Configuration](configuration.md) says how to write these, and which of them conflict. Those of the first
table go under `config:` with the prefix `daskup:`.
"""


def render() -> str:
    return "\n".join([_OPENING, *_tables(Settings)])


def _tables(model: type[Section], *above: str) -> Iterator[str]:
    descriptions, sections = _descriptions(model), sections_of(model)
    yield "| Key | Default | Meaning |\n|---|---|---|"
    for name in keys_in_order(model):
        if name not in sections:
            meaning, _, default = descriptions[name].partition(" Default: ")
            default = default.removesuffix(".") or _shown(model.model_fields[name].default)
            yield f"| `{to_camel(name)}` | {default} | {meaning} |".replace("|  |", "| |")
    for name in filter(sections.get, keys_in_order(model)):
        yield f"\n## {config_path(*above, name).removeprefix('daskup:')}\n\n{descriptions[name]}\n"
        yield from _tables(sections[name], *above, name)
    if not above:
        yield ""


def _shown(default: object) -> str:
    if isinstance(default, bool | int):
        return f"`{json.dumps(default)}`"
    return f"`{default}`" if isinstance(default, str) else ""


def _descriptions(model: type[Section]) -> dict[str, str]:
    if model is not Settings:
        return _docstrings(model)
    *links, last = (f"[`{name}`]({name}.md)" for name in TARGETS)
    descriptions = {"target": f"{', '.join(links)} or {last}."}
    for target in all_targets().values():
        descriptions |= _docstrings(target.settings)
    return descriptions


def _docstrings(model: type[Section]) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(below.value).split())
        for field, below in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


if __name__ == "__main__":
    PAGE.write_text(render())
