"""Writes the references of the settings, the commands and the Python API from the code."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from pydantic.alias_generators import to_camel

import daskup
import daskup.infra
from daskup.cli import main
from daskup.cli.help_pages import TASKS
from daskup.cli.setting_docs import descriptions_of
from daskup.client.notebook.magic import Notebook
from daskup.settings.model import Settings, keys_in_order
from daskup.settings.section import Section, config_path, sections_of

_NOTE = "<!-- Written by `python docs/generate_reference.py`. Edit the docstrings in {}. -->\n"
_HOW_TO_WRITE = """\
[Configuration](configuration.md) says how to write these. Those of the first
table go under `config:` with the prefix `daskup:`.
"""
_EXIT_STATUS = """\
The exit status is 0 when all is well, 1 when a check or the cluster failed, and 2 for bad usage or settings.
"""


def render() -> dict[Path, str]:
    pages = {
        "reference.md": ["# Settings\n", _NOTE.format("daskup/settings"), _HOW_TO_WRITE, *_tables(Settings)],
        "commands.md": ["# Command reference\n", _NOTE.format("daskup/cli"), _EXIT_STATUS, *_commands()],
        "python-api.md": ["# Python API\n", _NOTE.format("daskup"), *_public_names()],
    }
    return {Path(__file__).with_name(name): "\n".join(lines) for name, lines in pages.items()}


def _tables(model: type[Section], *above: str) -> Iterator[str]:
    descriptions, sections = descriptions_of(model), sections_of(model)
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


def _commands() -> Iterator[str]:
    root = click.Context(main, info_name="daskup", terminal_width=80, max_content_width=80)
    for task, names in TASKS.items():
        yield f"## {task}\n"
        for name in names:
            text = click.Context(main.commands[name], root, name).get_help()
            yield f"### daskup {name}\n\n```text\n{text}\n```\n"
            # Click leaves what follows a form feed out of `--help`.
            if details := inspect.cleandoc(main.commands[name].help or "").partition("\f")[2].strip():
                yield f"{details}\n"


def _public_names() -> Iterator[str]:
    names = sorted(daskup.__all__, key=lambda name: (name.endswith("Error"), name[0].isupper(), name))
    for name in names:
        found = getattr(daskup, name)
        yield from _entry("##", f"daskup.{name}", found)
        for member, each in vars(found).items() if inspect.isclass(found) else ():
            if not member.startswith("_") and (inspect.isfunction(each) or isinstance(each, property)):
                yield from _entry("###", f"{name}.{member}", each)
    for name in ("DaskCluster", "stack_config"):
        yield from _entry("##", f"daskup.infra.{name}", getattr(daskup.infra, name))
    yield f"## %%daskup\n\n```text\n{inspect.getdoc(Notebook.daskup)}\n```\n"


def _entry(level: str, name: str, found: Any) -> Iterator[str]:
    assert found.__doc__, f"{name} needs a docstring"
    yield f"{level} {name}\n"
    if inspect.isfunction(found):
        # Without the types, whose text differs between versions of Python.
        given = [each for each in inspect.signature(found).parameters.values() if each.name != "self"]
        plain = inspect.Signature([each.replace(annotation=each.empty) for each in given])
        yield f"```python\n{name}{plain}\n```\n"
    elif fields := getattr(found, "__dataclass_fields__", None):
        yield f"Its fields are {', '.join(f'`{each}`' for each in fields)}.\n"
    yield inspect.cleandoc(found.__doc__) + "\n"


if __name__ == "__main__":
    for page, text in render().items():
        page.write_text(text)
