"""`daskup up`, `down` and `drift`: Pulumi's own, with the CLI, the backend and the stack seen to."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from daskup.cli.install_pulumi import ensure_pulumi
from daskup.client import private_state
from daskup.client.project import Project, find_project, read_yaml
from daskup.client.stack import find_stack
from daskup.errors import DaskupError, UsageError
from daskup.program_variables import KEEP_STOPPED, PRIVATE_STATE, SETTINGS_MARKER


def up(name: str | None, yes: bool, refresh: bool, policy_packs: Sequence[Path]) -> int:
    options = [f"--policy-pack={pack.absolute()}" for pack in policy_packs] + ["--refresh"] * refresh
    with tempfile.TemporaryDirectory() as scratch:
        engine = _Engine(name, yes, Path(scratch))
        if not engine.stack_exists:
            engine.create_stack()
        status = engine.deploy("up", *options)
    if status != UsageError.exit_status:
        engine.explain_private_state()
    return status


def down(name: str | None, yes: bool) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        engine = _Engine(name, yes, Path(scratch))
        if not engine.stack_exists:
            where = private_state.state_folder() if engine.stack.private else "this Pulumi backend"
            click.echo(f"Nothing to destroy: {where} has no stack {engine.stack.name}.", err=True)
            return 0
        status = engine.deploy("destroy")
    if status:
        engine.explain_private_state()
    return status


def drift(name: str | None) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        engine = _Engine(name, True, Path(scratch))
        if not engine.stack_exists:
            raise UsageError(f"Stack {engine.stack.name} is not deployed, so there is nothing to compare.")
        status = engine.run_program(
            ["preview", "--refresh", "--diff", "--expect-no-changes"], {KEEP_STOPPED: "1"}
        )
    if not status:
        click.echo("No drift.")
    return status


def require_project() -> Project:
    if project := find_project():
        return project
    raise UsageError("There is no Pulumi.yaml here or above. Write a project with `daskup init DIR`.")


class _Engine:
    """Gives Pulumi a copy of the stack file: it would add a salt that locks out every other passphrase."""

    def __init__(self, name: str | None, yes: bool, scratch: Path) -> None:
        project = require_project()
        if not yes and not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise UsageError("There is no terminal to ask on. Add --yes.")
        self.pulumi = ensure_pulumi()
        self.stack = find_stack(name)
        self._project, self._yes, self._scratch = project, yes, scratch

        file = project.stack_file(self.stack.name)
        if file.exists() and not isinstance(read_yaml(file).get("config") or {}, dict):
            raise UsageError(
                f"`config:` in {file.name} must hold lines like `daskup:workers: 2`, with the space."
            )
        state = self.stack.stored_state()
        self.stack_exists = state is not None
        if state is None and not file.exists():
            known = ", ".join(project.stacks_with_files()) or "none"
            raise UsageError(
                f"There is no stack {self.stack.name}. Write {file.name}, or name one of: {known}."
            )

        self._config = scratch / file.name
        self._config.write_bytes(with_salt_of(state or {}, file.read_bytes() if file.exists() else b""))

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
        project_file = self._scratch / f"Pulumi{self._project.suffix}"
        project_file.write_text(json.dumps({"name": self._project.name, "runtime": "python"}))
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
        with subprocess.Popen(
            [self.pulumi, *arguments], cwd=folder, env={**self.stack.env(), **env}
        ) as process:
            # The terminal sends Ctrl-C to Pulumi too, which needs time to save its state.
            signal.signal(signal.SIGINT, lambda *_: None)
            signal.signal(signal.SIGTERM, lambda *_: process.send_signal(signal.SIGINT))
            return process.wait()


def with_salt_of(state: dict[str, Any], stack_file: bytes) -> bytes:
    """Someone else's salt would reject this passphrase, and with none Pulumi would ask for a new one."""
    if b"secure" in stack_file or stack_file.lstrip().startswith(
        b"{"
    ):  # Its secrets need the salt that it has.
        return stack_file
    salt = state.get("secrets_providers", {}).get("state", {}).get("salt")
    unsalted = re.sub(rb"(?m)^(\xef\xbb\xbf)?encryptionsalt:.*\n?", b"", stack_file)
    return unsalted + (f"\nencryptionsalt: {salt}\n".encode() if salt else b"")
