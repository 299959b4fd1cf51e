"""Runs Pulumi on a stack, with the CLI, the backend and the stack file seen to."""

import codecs
import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from daskup.cli.install_pulumi import ensure_pulumi
from daskup.client import locks, private_state
from daskup.client.project import Project, find_project, read_yaml
from daskup.client.stack import find_stack
from daskup.errors import DaskupError, UsageError
from daskup.program_variables import CANCEL_MARKER, PRIVATE_STATE, SETTINGS_MARKER
from daskup.settings.passthrough import MOST_CONFIG_BYTES, TOO_LARGE, TOO_LARGE_FIX


def require_project() -> Project:
    if project := find_project():
        return project
    raise UsageError("There is no Pulumi.yaml here or above. Write a project with `daskup init DIR`.")


class Engine:
    """Gives Pulumi a copy of the stack file: it would add a salt that locks out every other passphrase."""

    def __init__(self, name: str | None, yes: bool, scratch: Path) -> None:
        project = require_project()
        if not yes and not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise UsageError("There is no terminal to ask on. Add --yes.")
        self.pulumi = ensure_pulumi()
        self.stack = find_stack(name)
        self._project, self._yes, self._scratch = project, yes, scratch

        file = project.stack_file(self.stack.name)
        config = (read_yaml(file).get("config") if file.exists() else None) or {}
        if len(json.dumps(config)) > MOST_CONFIG_BYTES:
            raise UsageError(f"`config:` in {file.name} {TOO_LARGE}. Fix: {TOO_LARGE_FIX}.")
        if not isinstance(config, dict):
            raise UsageError(
                f"`config:` in {file.name} must hold lines like `daskup:workers: 2`, with the space."
            )
        self.state = state = self.stack.stored_state()
        if state is None and not file.exists():
            known = ", ".join(project.stacks_with_files()) or "none"
            raise UsageError(
                f"There is no stack {self.stack.name}. Write {file.name}, or name one of: {known}."
            )

        self._config = scratch / file.name
        self._config.write_bytes(with_salt_of(state or {}, file.read_bytes() if file.exists() else b""))

    def require_settled(self) -> None:
        """Going on would lose track of what a killed `up` was making."""
        if self.state and self.state.get("pending_operations"):
            from daskup.infra.interrupted import may_be_untracked

            if pending := may_be_untracked(self.state):
                names = ", ".join(each["urn"].rpartition("::")[2] for each in pending)
                raise DaskupError(f"Another `up` was making {names}, or still is. {self._unlock_advice}")

    def explain_interruption(self) -> bool:
        """Returns whether there was one."""
        with suppress(DaskupError):
            if locks.lock_files(self.stack) or (self.stack.stored_state() or {}).get("pending_operations"):
                click.echo(f"A run was cut off, or is still going. {self._unlock_advice}", err=True)
                return True
        return False

    @property
    def _unlock_advice(self) -> str:
        return (
            f"Once it has ended, run `daskup unlock --stack {self.stack.name}`. Its cluster may be billing."
        )

    def explain_private_state(self) -> None:
        if not self.stack.private:
            return
        variables = private_state.variables(*self.stack.private)
        exports = "".join(f"\n  export {key}={shlex.quote(value)}" for key, value in variables.items())
        command = "pulumi" if shutil.which("pulumi") else shlex.quote(self.pulumi)
        passphrase = (
            "" if "PULUMI_CONFIG_PASSPHRASE_FILE" in variables else ", with the passphrase that you gave it"
        )
        click.echo(
            f"The stack's state is private to you, in {private_state.state_folder()}. Plain Pulumi reaches "
            f"it like this{passphrase}:{exports}\n  {command} stack select {self.stack.name}",
            err=True,
        )

    def create_stack(self) -> None:
        if self.stack.private:
            private_state.prepare_new_stack(*self.stack.private)
        # `stack init` has no --config-file, so it runs in a stand-in for the project.
        self._project.write_stand_in(self._scratch)
        if self._run(["stack", "init", "--no-select", self.stack.name], self._scratch, {}):
            raise DaskupError(f"Pulumi could not create stack {self.stack.name}.")

    def deploy(self, *command: str) -> int:
        if self.stack.private:
            private_state.note_folder(*self.stack.private, self._project.folder)
        return self.run_program([*command, *(["--yes", "--skip-preview"] if self._yes else [])], {})

    def run_program(self, command: list[str], env: Mapping[str, str]) -> int:
        marker = self._scratch / "bad-settings"
        env = {**env, SETTINGS_MARKER: str(marker), PRIVATE_STATE: "1" if self.stack.private else ""}
        arguments = [*command, "--stack", self.stack.name, "--config-file", str(self._config)]
        failed = self._run(arguments, self._project.folder, env)
        return UsageError.exit_status if marker.exists() else int(bool(failed))

    def _run(self, arguments: list[str], folder: Path, env: Mapping[str, str]) -> int:
        def on_signal(number: int, _frame: object) -> None:
            cancelled.touch()
            if number == signal.SIGTERM:
                process.send_signal(signal.SIGINT)

        cancelled = self._scratch / "cancelled"
        env = {**self.stack.env(), **env, CANCEL_MARKER: str(cancelled)}
        with subprocess.Popen([self.pulumi, *arguments], cwd=folder, env=env) as process:
            # The terminal sends Ctrl-C to Pulumi too, which needs time to save its state.
            signal.signal(signal.SIGINT, on_signal)
            signal.signal(signal.SIGTERM, on_signal)
            return process.wait()


def with_salt_of(state: dict[str, Any], stack_file: bytes) -> bytes:
    """Someone else's salt would reject this passphrase, and with none Pulumi would ask for a new one."""
    if stack_file.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As PowerShell saves it.
        stack_file = stack_file.decode("utf-16").encode()
    stack_file = stack_file.removeprefix(codecs.BOM_UTF8)
    # Its secrets need the salt that it has.
    if b"secure" in stack_file or stack_file.lstrip().startswith(b"{"):
        return stack_file
    salt = state.get("secrets_providers", {}).get("state", {}).get("salt")
    unsalted = re.sub(rb"(?m)^encryptionsalt:.*\n?", b"", stack_file)
    return unsalted + (f"\nencryptionsalt: {salt}\n".encode() if salt else b"")
