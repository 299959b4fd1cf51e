"""`daskup unlock`."""

import json
import sys
import tempfile
from pathlib import Path

import click

from daskup.cli.engine import Engine, require_project
from daskup.client import locks
from daskup.client.stack import find_stack
from daskup.errors import DaskupError, UsageError


def unlock(name: str | None, yes: bool) -> int:
    require_project()
    stack = find_stack(name)
    if holder := locks.live_holder(stack):
        raise DaskupError(f"Pulumi is still at work on stack {stack.name}, as process {holder}. Let it end.")
    if not yes:
        if not sys.stdin.isatty():
            raise UsageError("There is no terminal to ask on. Add --yes.")
        click.confirm(
            f"Has every `up` and `destroy` of stack {stack.name} ended, on any machine?", abort=True
        )
    for file in locks.torn_files(stack):
        file.unlink()
    with tempfile.TemporaryDirectory() as scratch:
        engine = Engine(name, True, Path(scratch))
        if engine.state is None:
            click.echo(f"Nothing to unlock: there is no stack {stack.name}.")
            return 0
        stack.query("cancel", "--yes", "--stack", stack.name)  # Pulumi Cloud calls it an error if none runs.
        if engine.state.get("pending_operations"):
            _settle(engine)
    click.echo(
        f"Stack {stack.name} is unlocked. `daskup up` finishes the start, and `daskup down` ends it all."
    )
    return 0


def _settle(engine: Engine) -> None:
    from daskup.infra.interrupted import settle

    stack = engine.stack
    exported = json.loads(stack.require("stack", "export", "--show-secrets", "--stack", stack.name))
    settled = settle(exported["deployment"])
    for advice in settled.advice:
        click.echo(advice, err=True)
    # An import encrypts the secrets again. It drops all pending operations, so there is no way back.
    stack.require(
        "stack", "import", "--stack", stack.name, stdin=json.dumps(exported | {"deployment": settled.state})
    )
    targets = [f"--target={urn}" for urn in settled.adopted]
    if targets and engine.deploy("refresh", *targets):
        raise DaskupError(
            "What was being made is in the state now, but could not be looked up. Mend the above, and then "
            "run `daskup up --refresh` or `daskup down --refresh`."
        )
