"""The names of those who may log in."""

from typing import Annotated

from pydantic import PlainValidator

from daskup.settings.values import BadValueError, matching, parse_names

# Gateway's accounts for daskup's own commands begin so.
RESERVED_PREFIX = "daskup-"
_parse_name = matching(r"[a-z0-9][a-z0-9._@+-]{0,99}", "a user's name", "ada or ada@example.com")


def _parse_people(value: object) -> tuple[str, ...]:
    """In small letters, as JupyterHub compares them."""
    names = tuple(dict.fromkeys(_parse_name(name.lower()) for name in parse_names(value)))
    for name in names:
        if name.startswith(RESERVED_PREFIX):
            raise BadValueError(f"{name} begins with {RESERVED_PREFIX}, which is reserved", "pick another")
    return names


People = Annotated[tuple[str, ...], PlainValidator(_parse_people)]
