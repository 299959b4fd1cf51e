"""Gets the connection record from a stack or from saved outputs."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from daskup.backends.registry import target_named
from daskup.client.outputs import clusters_in, with_secrets_hidden
from daskup.client.stack import find_stack
from daskup.errors import ClusterError, UsageError

if TYPE_CHECKING:
    from daskup.record import Connection

Outputs = str | os.PathLike[str] | Mapping[str, Any]
# A stack's name and an outputs file. The name may end in `:CLUSTER`. With a file, it can hold only that.
Place = tuple[str | None, str | None]
_MOST_FILE_BYTES = 10**7
_SAVE_COMMAND = "`daskup pulumi -- stack output --json --show-secrets > out.json`"


def stack_outputs(stack: str | None = None) -> dict[str, Any]:
    """Return a stack's outputs in the form that `outputs=` takes. `STACK:CLUSTER` picks one cluster's."""
    name, cluster = _split(stack)
    found = find_stack(name)
    values: dict[str, Any] = with_secrets_hidden(found.outputs(), found.outputs(show_secrets=False))
    return _choose(clusters_in(values), cluster, f"Stack {found.name}", found.name) if cluster else values


def find_connection(stack: str | None, outputs: Outputs | None) -> "Connection":
    return connection_in(*find_outputs(stack, outputs))


def find_outputs(stack: str | None, outputs: Outputs | None) -> tuple[object, str]:
    """Return the chosen cluster's outputs, and a name for their source to use in messages."""
    name, cluster = _split(stack)
    if name and outputs is not None:
        raise UsageError("Give a stack or its outputs, not both.")
    if isinstance(outputs, Mapping):
        values, source = dict[str, Any](outputs), "The mapping of outputs"
    elif outputs is not None:
        values, source = _read(Path(outputs).expanduser()), str(outputs)
    else:
        found = find_stack(name)
        values, name, source = found.outputs(), found.name, f"Stack {found.name}"
        if not values and (clusters := found.records_in_state()):
            return _choose(clusters, cluster, source, name), source
    if clusters := clusters_in(values):
        return _choose(clusters, cluster, source, name), source
    if outputs is None and "connection" not in values:
        raise ClusterError(
            f"{source} has no cluster: it has no `connection` output. "
            f"Start one with `daskup up --stack {name}`."
        )
    return values, source


def _split(stack: str | None) -> tuple[str, str]:
    name, colon, cluster = (stack or "").partition(":")
    if colon and not cluster:
        raise UsageError(f"{stack!r} lacks a cluster's name after the colon.")
    return name, cluster


def _choose(clusters: dict[str, dict[str, Any]], wanted: str, source: str, stack: str) -> dict[str, Any]:
    if wanted in clusters:
        return clusters[wanted]
    if not wanted and len(clusters) == 1:
        return next(iter(clusters.values()))
    what = f"has no cluster called {wanted}" if wanted else "has several clusters"
    choices = [f"{stack}:{name}" if name else stack or "no stack at all" for name in sorted(clusters)]
    advice = f" As the stack, give one of: {', '.join(choices)}" if choices else ""
    raise UsageError(f"{source} {what}.{advice}")


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}. Save the outputs with {_SAVE_COMMAND}."
        ) from None
    if len(content) > _MOST_FILE_BYTES:
        raise UsageError(f"{path} is over 10 MB, so it is not outputs. Save them with {_SAVE_COMMAND}.")
    try:
        return json.loads(content)  # Given bytes, it also reads PowerShell's UTF-16 and byte-order mark.
    except (RecursionError, ValueError):
        raise UsageError(f"{path} is not JSON. Save the outputs with {_SAVE_COMMAND}.") from None


def connection_in(data: object, source: str) -> "Connection":
    from daskup.record import Connection  # `status` asks Pulumi while this import runs.

    outputs = data if isinstance(data, dict) else {}
    data = outputs.get("connection", data)
    if data == "[secret]":
        raise UsageError(f"{source} was saved without its secrets. Save it again with {_SAVE_COMMAND}.")
    if not isinstance(data, dict) or "version" not in data:
        raise UsageError(f"{source} holds no `connection` output. Save the outputs with {_SAVE_COMMAND}.")
    connection = Connection.from_output(data, source)
    locator = target_named(connection.target).client_locator(connection.locator, outputs)
    return connection.model_copy(update={"locator": locator})
