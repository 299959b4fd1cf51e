"""Runs Pulumi on a stack, after finding its CLI and backend and preparing its stack file."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import click

from daskup.cli.install_pulumi import ensure_pulumi
from daskup.cli.pulumi_process import run_pulumi
from daskup.cli.stack_file import StackFileCopy
from daskup.client import locks, private_state
from daskup.client.project import Project, find_project, read_yaml
from daskup.client.stack import Stack, find_stack
from daskup.errors import DaskupError, UsageError
from daskup.program_variables import PRIVATE_STATE, SETTINGS_MARKER
from daskup.settings.passthrough import MOST_CONFIG_BYTES, TOO_LARGE, TOO_LARGE_FIX


def require_project() -> Project:
    if project := find_project():
        return project
    raise UsageError("There is no Pulumi.yaml here or above. Write a project with `daskup init DIR`.")


def require_own_stack(project: Project, stack: Stack) -> None:
    """Refuse another project's stack, which would get this folder's program and settings."""
    if (owner := stack.name.split("/")[1:-1]) and owner != [project.name]:
        raise UsageError(
            f"Stack {stack.name} is not of this folder's project, {project.name}. "
            f"Change to the folder of {owner[0]}."
        )


class Engine:
    def __init__(self, name: str | None, yes: bool, scratch: Path) -> None:
        project = require_project()
        if not yes and not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise UsageError("There is no terminal to ask on. Add --yes.")
        self.pulumi = ensure_pulumi()
        self.stack = find_stack(name)
        require_own_stack(project, self.stack)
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

        self.stack_file = StackFileCopy(file, state or {}, scratch)

    def require_settled(self) -> None:
        """Refuse to go on after a killed `up`, since Pulumi would lose track of what that was creating."""
        if self.state and self.state.get("pending_operations"):
            from daskup.infra.interrupted import may_be_untracked

            if pending := may_be_untracked(self.state):
                names = ", ".join(each["urn"].rpartition("::")[2] for each in pending)
                raise DaskupError(f"Another `up` was making {names}, or still is. {self._unlock_advice}")

    def explain_interruption(self) -> bool:
        """Tell the user if a run was cut off or is still going, and return whether that is so."""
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
        if self.stack.private:
            click.echo(
                f"The stack's state is private to you, in {private_state.state_folder()}. Pulumi's own "
                f"commands reach it like this:\n  daskup pulumi --stack {self.stack.name} -- stack output",
                err=True,
            )

    def create_stack(self) -> None:
        if self.stack.private:
            private_state.prepare_new_stack(*self.stack.private)
        # `stack init` has no --config-file, so it runs in a stand-in for the project.
        self._project.write_stand_in(self._scratch)
        command = [self.pulumi, "stack", "init", "--no-select", self.stack.name]
        if run_pulumi(command, self._scratch, self.stack.env(), self._scratch, to_stderr=True):
            raise DaskupError(f"Pulumi could not create stack {self.stack.name}.")

    def deploy(self, *command: str, env: Mapping[str, str] | None = None) -> int:
        self.note_folder()
        return self.run_program([*command, *(["--yes", "--skip-preview"] if self._yes else [])], env or {})

    def note_folder(self) -> None:
        if self.stack.private:
            private_state.note_folder(*self.stack.private, self._project.folder)

    def run_program(self, command: list[str], env: Mapping[str, str]) -> int:
        marker = self._scratch / "bad-settings"
        failed = self.run(command, self._project.folder, {**env, SETTINGS_MARKER: str(marker)})
        return UsageError.exit_status if marker.exists() else int(bool(failed))

    def run(self, arguments: Sequence[str], folder: Path, env: Mapping[str, str]) -> int:
        """Run a Pulumi command that takes --config-file, and return its exit status."""
        env = {**self.stack.env(), **env, PRIVATE_STATE: "1" if self.stack.private else ""}
        # They come first, as the arguments may hold a `--`.
        options = [f"--stack={self.stack.name}", f"--config-file={self.stack_file.path}"]
        return run_pulumi([self.pulumi, *options, *arguments], folder, env, self._scratch)
