"""A JSON Schema of a stack file, with which editors complete its settings and mark the commonest mistakes.

It knows only the spelling that the docs use. The preview checks every value, and the rules between them.
"""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, get_args, get_origin

from pydantic import PlainValidator
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from daskup.cli.setting_docs import descriptions_of
from daskup.settings.model import Settings, keys_in_order
from daskup.settings.section import Section, sections_of
from daskup.settings.values import PREFER, OneOf, WholeNumber, parse_duration, parse_flag, parse_spot

FILE = "daskup.schema.json"
# The YAML extensions of VS Code, JetBrains and Neovim read this line.
EDITOR_LINE = f"# yaml-language-server: $schema={FILE}\n"
_SECRET = {"type": "object", "required": ["secure"]}
_DURATION = r"^(never|([0-9.]+ ?[A-Za-z]+ ?)+)$"


def schema_text() -> str:
    settings = {f"daskup:{name}": each for name, each in _properties(Settings).items()}
    config = {
        "properties": settings,
        "additionalProperties": False,
        "patternProperties": {"^(?!daskup:)": {}},
    }
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"config": config}}
    return json.dumps(schema, indent=1) + "\n"


def _properties(model: type[Section]) -> dict[str, Any]:
    descriptions, sections, found = descriptions_of(model), sections_of(model), {}
    for name in keys_in_order(model):
        if name in sections:
            inner = _properties(sections[name])
            shape = {"type": ["object", "null"], "properties": inner, "additionalProperties": False}
        else:
            shape = _values_of(model.model_fields[name])
        # The links lead to pages that the project does not have.
        found[to_camel(name)] = {
            "description": re.sub(r"\[(.*?)]\(.*?\)", r"\1", descriptions.get(name, "")),
            **shape,
        }
    return found


def _values_of(field: FieldInfo) -> dict[str, Any]:
    """`pulumi config set` writes numbers and booleans as text."""
    parse = next((each.func for each in _marks(field) if isinstance(each, PlainValidator)), None)
    if isinstance(parse, OneOf):
        choices: list[Any] = [{"enum": parse.choices}]
    elif isinstance(parse, WholeNumber):
        choices = [{"type": "integer", "minimum": parse.least, "maximum": parse.most}, _text("^[0-9]+$")]
    elif parse is parse_flag:
        choices = [{"type": "boolean"}, _text("^(true|false|yes|no|on|off)$")]
    elif parse is parse_spot:
        choices = [{"type": "boolean"}, {"enum": [PREFER]}, _text("^(true|false|yes|no|on|off)$")]
    elif parse is parse_duration:
        choices = [_text(_DURATION)]
    else:
        return {}
    return {"anyOf": [*choices, _SECRET]}


def _text(pattern: str) -> dict[str, str]:
    return {"type": "string", "pattern": pattern}


def _marks(field: FieldInfo) -> Iterator[Any]:
    yield from field.metadata
    for each in get_args(field.annotation):  # An optional field has them inside its union.
        yield from get_args(each) if get_origin(each) is Annotated else ()
