"""Gets the connection record from a stack or from saved outputs."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from daskup.client.stack import find_stack
from daskup.errors import ClusterError, UsageError

if TYPE_CHECKING:
    from daskup.record import Connection

Outputs = str | os.PathLike[str] | Mapping[str, Any]
# A stack's name and an outputs file, of which at most one is given.
Place = tuple[str | None, str | None]
_SECRET_OUTPUTS = ("connection", "kubeconfig", "ec2ClusterKwargs", "passwords")
_MOST_FILE_BYTES = 10**7
_SAVE_COMMAND = "`pulumi stack output --json --show-secrets > out.json`"


class StackOutputs(dict[str, Any]):
    """Shown without its secrets, which a saved notebook would keep."""

    def __repr__(self) -> str:
        return repr({name: "[secret]" if name in _SECRET_OUTPUTS else value for name, value in self.items()})


def stack_outputs(stack: str | None = None) -> dict[str, Any]:
    """All of a stack's outputs, as `outputs=` takes them."""
    return StackOutputs(find_stack(stack).outputs())


def find_connection(stack: str | None, outputs: Outputs | None) -> "Connection":
    return connection_in(*find_outputs(stack, outputs))


def find_outputs(stack: str | None, outputs: Outputs | None) -> tuple[object, str]:
    """The outputs, and what to call their source in a message."""
    if stack and outputs is not None:
        raise UsageError("Give a stack or its outputs, not both.")
    if isinstance(outputs, Mapping):
        return dict(outputs), "The outputs"
    if outputs is not None:
        return _read(Path(outputs).expanduser()), str(outputs)
    found = find_stack(stack)
    values = found.outputs()
    if "connection" not in values:
        raise ClusterError(
            f"Stack {found.name} has no cluster: it has no `connection` output. "
            f"Start one with `daskup up --stack {found.name}`."
        )
    return values, f"Stack {found.name}"


def _read(path: Path) -> object:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}. Save the outputs with {_SAVE_COMMAND}."
        ) from None
    if len(content) > _MOST_FILE_BYTES:
        raise UsageError(f"{path} is over 10 MB, so it is not outputs. Save them with {_SAVE_COMMAND}.")
    with suppress(RecursionError, ValueError):
        return json.loads(content)  # Given bytes, it also reads PowerShell's UTF-16 and byte-order mark.
    if b"[secret]" in content.replace(b"\0", b""):
        return "[secret]"
    raise UsageError(f"{path} is not JSON. Save the outputs with {_SAVE_COMMAND}.")


def connection_in(data: object, source: str) -> "Connection":
    from daskup.record import Connection  # Not above, so that `status` can ask Pulumi while it loads.

    kubeconfig = None
    if isinstance(data, dict):
        data, kubeconfig = data.get("connection", data), data.get("kubeconfig")
    if data == "[secret]":
        raise UsageError(f"{source} was saved without its secrets. Save it again with {_SAVE_COMMAND}.")
    if not isinstance(data, dict) or "version" not in data:
        raise UsageError(f"{source} holds no `connection` output. Save the outputs with {_SAVE_COMMAND}.")
    if re.search(r'"(@\{.*|System\.(Object\[]|Collections\..*))"', json.dumps(data, default=str)):
        raise UsageError(f"{source} was cut short by PowerShell's ConvertTo-Json. Give that `-Depth 100`.")
    connection = Connection.from_output(data, source)
    if connection.target == "kubernetes" and isinstance(kubeconfig, str):
        # The stack was given one as text, so this machine may have none of its own.
        access = connection.locator["access"] | {"content": kubeconfig}
        return connection.model_copy(update={"locator": connection.locator | {"access": access}})
    return connection
