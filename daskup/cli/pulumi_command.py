"""`daskup pulumi`."""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from daskup.cli.engine import Engine
from daskup.cli.install_pulumi import ensure_pulumi
from daskup.cli.pulumi_process import run_pulumi
from daskup.client import private_state
from daskup.client.pulumi_cli import run_quietly
from daskup.client.stack import Stack, find_stack
from daskup.errors import UsageError
from daskup.home import private_folder

# In the stack's environment, these would mistake the stack's backend for the user's choice.
_ABOUT_LOGINS = ("login", "logout")
# With --config-file, these would use one file for both stacks.
_ON_TWO_STACKS = ("config cp", "config copy")
# A private stack's random passphrase is filed under its name, and opens no other stack.
_CHANGING_KEY_OR_NAME = ("stack rename", "stack change-secrets-provider", *_ON_TWO_STACKS)


@dataclass(frozen=True)
class _Command:
    # For example `stack output`. It is empty if Pulumi will only show its help or an error.
    name: str
    takes_stack: bool
    takes_config_file: bool


def run_in_stack(name: str | None, arguments: Sequence[str]) -> int:
    pulumi = ensure_pulumi()
    options = list(takewhile("--".__ne__, arguments))
    command = _look_up(arguments, options)
    with tempfile.TemporaryDirectory() as scratch:
        if not command.name or command.name in _ABOUT_LOGINS:
            return run_pulumi([pulumi, *arguments], Path.cwd(), os.environ, Path(scratch))
        _refuse_another_stack(command, options)
        if command.takes_config_file and command.name not in _ON_TWO_STACKS:
            return _run_with_stack_file(Engine(name, True, Path(scratch)), arguments)
        stack = find_stack(name)
        _prepare_private_state(stack, command)
        # Selecting the stack would outlast this command, and change what a later `down` means.
        chosen = [f"--stack={stack.name}"] * command.takes_stack
        return run_pulumi([pulumi, *chosen, *arguments], Path.cwd(), stack.env(), Path(scratch))


def _look_up(arguments: Sequence[str], options: Sequence[str]) -> _Command:
    """Read the command's options from Pulumi's help, since they vary with its version."""
    if any(re.match(r"-h$|--help(=|$)", each) for each in options):
        return _Command("", False, False)
    shown = run_quietly(["--help=true", *arguments], Path.cwd(), os.environ).stdout
    usage = re.search(r"(?m)^Usage:\n +pulumi((?: [a-z][a-z-]*)*)", shown)
    flags = re.findall(r"(?m)^ +(?:-\w, )?(--[a-z-]+) string", shown[usage.end() :]) if usage else []
    return _Command(usage[1].strip() if usage else "", "--stack" in flags, "--config-file" in flags)


def _refuse_another_stack(command: _Command, options: Sequence[str]) -> None:
    """Another stack would get the backend, the passphrase and the settings of this one."""
    if command.takes_stack and any(re.match(r"-[a-zA-Z]?s|--stack(=|$)", each) for each in options):
        raise UsageError("Name the stack before the `--`, as in `daskup pulumi --stack NAME -- ARGS`.")
    if any(re.match(r"-C|--cwd(=|$)", each) for each in options):
        raise UsageError("Change to the project's folder, in place of giving Pulumi --cwd.")


def _run_with_stack_file(engine: Engine, arguments: Sequence[str]) -> int:
    engine.stack_file.quote_variables()  # Do this first, as creating the stack rewrites the copy.
    if engine.state is None:
        engine.create_stack()
    engine.note_folder()
    status = engine.run(arguments, Path.cwd(), {})
    engine.stack_file.save_changes()
    return status


def _prepare_private_state(stack: Stack, command: _Command) -> None:
    if not stack.private:
        return
    private_folder("state")
    if command.name == "stack init" and stack.private not in private_state.stored_stacks():
        private_state.prepare_new_stack(*stack.private)
    if command.name in _CHANGING_KEY_OR_NAME and private_state.has_own_passphrase(*stack.private):
        raise UsageError(
            f"`{command.name}` would leave secrets that daskup can no longer open, as each private stack has "
            "its own passphrase. First give the stack a backend and a key of yours, with `daskup move-state`."
        )
