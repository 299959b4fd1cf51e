"""`daskup up` and `daskup down`: Pulumi's own, with the CLI, the backend and the stack seen to."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import click

from daskup.cli.install_pulumi import ensure_pulumi
from daskup.client import private_state
from daskup.client.project import find_project, read_yaml
from daskup.client.stack import find_stack
from daskup.errors import SETTINGS_MARKER_VARIABLE, DaskupError, UsageError


def up(name: str | None, yes: bool) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        engine = _Engine(name, yes, Path(scratch))
        if not engine.stack_exists:
            engine.create_stack()
        status = engine.deploy("up")
    if engine.stack.private and status != UsageError.exit_status:
        variables = private_state.variables(*engine.stack.private)
        exports = "".join(f"\n  export {key}={shlex.quote(value)}" for key, value in variables.items())
        command = "pulumi" if shutil.which("pulumi") else shlex.quote(engine.pulumi)
        click.echo(
            f"The stack's state is private to you, in {private_state.state_folder()}. Plain Pulumi reaches "
            f"it like this:{exports}\n  {command} stack select {engine.stack.name}",
            err=True,
        )
    return status


def down(name: str | None, yes: bool) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        engine = _Engine(name, yes, Path(scratch))
        if engine.stack_exists:
            return engine.deploy("destroy")
    where = private_state.state_folder() if engine.stack.private else "this Pulumi backend"
    click.echo(f"Nothing to destroy: {where} has no stack {engine.stack.name}.", err=True)
    return 0


class _Engine:
    """Gives Pulumi a copy of the stack file: it would add a salt that locks out every other passphrase."""

    def __init__(self, name: str | None, yes: bool, scratch: Path) -> None:
        project = find_project()
        if project is None:
            raise UsageError("There is no Pulumi.yaml here or above. Write a project with `daskup init DIR`.")
        if not yes and not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise UsageError("There is no terminal to ask on. Add --yes.")
        self.pulumi = ensure_pulumi()
        self.stack = find_stack(name)
        self._project, self._yes, self._scratch = project, yes, scratch

        file = project.stack_file(self.stack.name)
        written = read_yaml(file) if file.exists() else {}
        state = self.stack.stored_state()
        self.stack_exists = state is not None
        if state is None and not file.exists():
            known = ", ".join(project.stacks_with_files()) or "none"
            raise UsageError(
                f"There is no stack {self.stack.name}. Write {file.name}, or name one of: {known}."
            )

        content = file.read_bytes() if file.exists() else b""
        # With no salt, Pulumi would ask for a new passphrase on every run.
        salt = (state or {}).get("secrets_providers", {}).get("state", {}).get("salt")
        if salt and "encryptionsalt" not in written and not content.lstrip().startswith(b"{"):
            content += f"\nencryptionsalt: {salt}\n".encode()
        self._config = scratch / file.name
        self._config.write_bytes(content)

    def create_stack(self) -> None:
        if self.stack.private:
            private_state.prepare_new_stack(*self.stack.private)
        # `stack init` has no --config-file, so it runs in a stand-in for the project.
        project_file = self._scratch / f"Pulumi{self._project.suffix}"
        project_file.write_text(json.dumps({"name": self._project.name, "runtime": "python"}))
        if self._run(["stack", "init", "--no-select", self.stack.name], self._scratch, {}):
            raise DaskupError(f"Pulumi could not create stack {self.stack.name}.")

    def deploy(self, verb: str) -> int:
        marker = self._scratch / "bad-settings"
        arguments = [verb, "--stack", self.stack.name, "--config-file", str(self._config)]
        arguments += ["--yes", "--skip-preview"] if self._yes else []
        failed = self._run(arguments, self._project.folder, {SETTINGS_MARKER_VARIABLE: str(marker)})
        return UsageError.exit_status if marker.exists() else int(bool(failed))

    def _run(self, arguments: list[str], folder: Path, env: Mapping[str, str]) -> int:
        with subprocess.Popen(
            [self.pulumi, *arguments], cwd=folder, env={**self.stack.env(), **env}
        ) as process:
            # The terminal sends Ctrl-C to Pulumi too, which needs time to save its state.
            signal.signal(signal.SIGINT, lambda *_: None)
            signal.signal(signal.SIGTERM, lambda *_: process.send_signal(signal.SIGINT))
            return process.wait()
