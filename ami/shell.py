"""Values for shell scripts, quoted once."""

import shlex
from collections.abc import Mapping, Sequence


def render_variables(variables: Mapping[str, str | Sequence[str]]) -> str:
    """A file for bash to source. A sequence becomes an array."""
    return "".join(
        f"{name}={shlex.quote(value) if isinstance(value, str) else f'({shlex.join(value)})'}\n"
        for name, value in variables.items()
    )
