"""`daskup move-state` moves a stack from private state to a backend that CI and colleagues share."""

import json
import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import click

from daskup.cli.engine import require_own_stack, require_project
from daskup.cli.install_pulumi import ensure_pulumi
from daskup.cli.spinner import spinner
from daskup.cli.stack_file import text_of, with_entry, with_salt_of
from daskup.client import private_state
from daskup.client.locks import lock_files
from daskup.client.project import Project, read_yaml
from daskup.client.pulumi_cli import output_of, run_quietly
from daskup.client.stack import find_stack
from daskup.errors import DaskupError, UsageError

_PASSPHRASE = "PULUMI_CONFIG_PASSPHRASE"


def move_state(name: str | None, url: str, secrets_provider: str | None) -> int:
    project, stack = require_project(), find_stack(name)
    if not re.match(r"(s3|gs|azblob|https?)://.|file:///", url):
        raise UsageError(
            f"{url} is not a Pulumi backend. Write s3://BUCKET, gs://BUCKET, file:///PATH or a service's URL."
        )
    provider = secrets_provider or ("default" if url.startswith("http") else "passphrase")
    ours = _passphrase(os.environ)
    if provider == "passphrase" and not ours:
        raise UsageError(
            "A shared stack needs a key that others can use. Give --secrets-provider, such as "
            f"awskms://alias/NAME?region=REGION, or set {_PASSPHRASE} to the team's passphrase."
        )
    ensure_pulumi()
    require_own_stack(project, stack)
    state = stack.stored_state() if stack.private else None
    if not stack.private or state is None:
        raise UsageError(f"Stack {stack.name} is not in private state, so there is nothing to move.")
    if lock_files(stack):
        raise UsageError(f"Stack {stack.name} is being updated. Wait, or run `daskup unlock`.")
    outputs, file = stack.outputs(), project.stack_file(stack.name)
    new_name = stack.private[1]
    old_key = {_PASSPHRASE: _passphrase(stack.env()) or ""}

    with tempfile.TemporaryDirectory() as scratch, spinner("Copying the stack"):
        # Pulumi works on a stand-in, so that the project's files change only after a success.
        folder = Path(scratch)
        project.write_stand_in(folder)
        config = folder / file.name

        def there(*arguments: str, key: Mapping[str, str] = old_key, stdin: str = "") -> str:
            env = {name: value for name, value in os.environ.items() if not name.startswith(_PASSPHRASE)}
            return output_of(run_quietly(arguments, folder, {**env, **key, "PULUMI_BACKEND_URL": url}, stdin))

        config.write_bytes(with_salt_of(state, file))
        there("stack", "init", "--no-select", "--secrets-provider", "passphrase", new_name)
        try:
            exported = stack.require("stack", "export", "--stack", stack.name)
            there("stack", "import", "--stack", new_name, stdin=exported)
            there("stack", "change-secrets-provider", provider, "--stack", new_name, stdin=f"{ours or ''}\n")
            new_key = {_PASSPHRASE: ours} if ours else {}
            arrived = there("stack", "output", "--json", "--show-secrets", "--stack", new_name, key=new_key)
            if json.loads(arrived) != outputs:
                raise DaskupError("The copy's outputs differ from the original's.")
        except BaseException:
            with suppress(DaskupError):
                there("stack", "rm", "--yes", "--force", new_name)
            click.echo("The stack stays in private state.", err=True)
            raise
        backup = private_state.retire(*stack.private, url, file)
        file.write_bytes(config.read_bytes())
    click.echo(f"Stack {new_name} is now in {url}. The old state and stack file are kept in {backup}.")
    click.echo(_name_backend(project, url, file))
    return 0


def _name_backend(project: Project, url: str, stack_file: Path) -> str:
    """A backend in Pulumi.yaml holds for all of a project's stacks, and would hide those still private."""
    file = project.folder / f"Pulumi{project.suffix}"
    stored = [key for key in private_state.stored_stacks() if key[0] == project.name]
    if left := [key[1] for key in stored if private_state.is_deployed(*key)]:
        return (
            f"Commit {stack_file.name}. {file.name} does not name the backend yet, as that would hide the "
            f"private stacks {', '.join(left)}. Meanwhile, others use `pulumi login {url}`."
        )
    if "backend" in read_yaml(file):
        return f"Commit {stack_file.name}, and set `backend.url` in {file.name} to {url}."
    file.write_bytes(with_entry(text_of(file), "backend", f"{{url: {json.dumps(url)}}}").encode())
    return f"Commit {file.name}, which now names the backend, and {stack_file.name}."


def _passphrase(env: Mapping[str, str]) -> str | None:
    if _PASSPHRASE not in env and (file := env.get(f"{_PASSPHRASE}_FILE")):
        return Path(file).read_text().strip()
    return env.get(_PASSPHRASE)
