"""Reads the docstring under each setting, for the editors' schema and for the reference."""

import ast
import inspect
from itertools import pairwise

from daskup.backends.registry import TARGETS, all_targets
from daskup.settings.model import Settings
from daskup.settings.section import Section


def descriptions_of(model: type[Section]) -> dict[str, str]:
    """By the field's name, in Markdown whose links start from the docs' folder."""
    if model is not Settings:
        sections = (each for each in reversed(model.__mro__) if issubclass(each, Section))
        return {name: text for each in sections for name, text in _docstrings(each).items()}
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
