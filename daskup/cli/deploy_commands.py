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
from daskup.client.project import Project, find_project, read_yaml
from daskup.client.stack import Stack, find_stack
from daskup.errors import SETTINGS_MARKER_VARIABLE, DaskupError, UsageError


def up(name: str | None, yes: bool) -> int:
    pulumi, project, stack = _prepare(name, yes)
    if not stack.exists():
        _create_stack(pulumi, project, stack)
    status = _deploy(pulumi, "up", project, stack, yes)
    if stack.private:
        exports = "".join(
            f"\n  export {key}={shlex.quote(value)}"
            for key, value in private_state.variables(*stack.private).items()
        )
        folder = private_state.state_folder()
        command = "pulumi" if shutil.which("pulumi") else shlex.quote(pulumi)
        click.echo(
            f"The stack's state is private to you, in {folder}. Plain Pulumi reaches it like this:{exports}\n"
            f"  {command} stack output --stack {stack.name}",
            err=True,
        )
    return status


def down(name: str | None, yes: bool) -> int:
    pulumi, project, stack = _prepare(name, yes)
    if stack.exists():
        return _deploy(pulumi, "destroy", project, stack, yes)
    if not project.stack_file(stack.name).exists():
        raise _unknown_stack(project, stack)
    where = private_state.state_folder() if stack.private else "this Pulumi backend"
    click.echo(f"Nothing to destroy: {where} has no stack {stack.name}.", err=True)
    return 0


def _prepare(name: str | None, yes: bool) -> tuple[str, Project, Stack]:
    project = find_project()
    if project is None:
        raise UsageError("There is no Pulumi.yaml here or above. Write a project with `daskup init DIR`.")
    if not yes and not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("There is no terminal to ask on. Add --yes.")
    pulumi = ensure_pulumi()
    stack = find_stack(name)
    if (file := project.stack_file(stack.name)).exists():
        read_yaml(file)
    return pulumi, project, stack


def _unknown_stack(project: Project, stack: Stack) -> UsageError:
    known = ", ".join(project.stacks_with_files()) or "none"
    file = project.stack_file(stack.name).name
    return UsageError(f"There is no stack {stack.name}. Write {file} for a new one, or name one of: {known}.")


def _create_stack(pulumi: str, project: Project, stack: Stack) -> None:
    """In a scratch folder, because Pulumi adds a salt to the stack file, which is no one else's business."""
    file = project.stack_file(stack.name)
    if not file.exists():
        raise _unknown_stack(project, stack)
    if stack.private:
        private_state.prepare_new_stack(*stack.private)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"Pulumi{project.suffix}").write_text(
            json.dumps({"name": project.name, "runtime": "python"})
        )
        shutil.copy(file, folder)
        if _run([pulumi, "stack", "init", "--no-select", stack.name], Path(folder), stack.env()):
            raise DaskupError(f"Pulumi could not create stack {stack.name}.")


def _deploy(pulumi: str, verb: str, project: Project, stack: Stack, yes: bool) -> int:
    file = project.stack_file(stack.name)
    with tempfile.TemporaryDirectory() as folder:
        copy, marker = Path(folder, file.name), Path(folder, "bad-settings")
        copy.write_bytes(file.read_bytes() if file.exists() else b"config: {}\n")
        command = [pulumi, verb, "--stack", stack.name, "--config-file", str(copy)]
        command += ["--yes", "--skip-preview"] if yes else []
        failed = _run(command, project.folder, stack.env() | {SETTINGS_MARKER_VARIABLE: str(marker)})
        return UsageError.exit_status if marker.exists() else int(bool(failed))


def _run(command: list[str], folder: Path, env: Mapping[str, str]) -> int:
    with subprocess.Popen(command, cwd=folder, env=env) as process:
        # The terminal sends Ctrl-C to Pulumi too, which needs time to save its state.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: process.send_signal(signal.SIGINT))
        return process.wait()
