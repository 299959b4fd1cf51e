"""Pulumi state for someone who has no backend: a file backend in daskup's home. A stored layout."""

import json
import os
import secrets
import shutil
import time
from pathlib import Path

from daskup.errors import UsageError
from daskup.home import home, private_folder
from daskup.node.folder import write_private

_PASSPHRASE_VARIABLES = ("PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE")


def state_folder() -> Path:
    return home() / "state"


def stored_stacks() -> list[tuple[str, str]]:
    """As (project, stack)."""
    return sorted((file.parent.name, file.stem) for file in state_folder().glob(".pulumi/stacks/*/*.json"))


def is_deployed(project: str, stack: str) -> bool:
    try:
        stored = json.loads((state_folder() / ".pulumi/stacks" / project / f"{stack}.json").read_bytes())
    except FileNotFoundError:
        return False
    except (OSError, ValueError):
        return True  # Pulumi will say what is wrong with it.
    # `stack import` writes the key with a capital.
    latest = stored["checkpoint"].get("latest") or stored["checkpoint"].get("Latest") or {}
    resources = latest.get("resources") or []
    return any(resource["type"] != "pulumi:pulumi:Stack" for resource in resources)


def note_folder(project: str, stack: str, folder: Path) -> None:
    write_private(private_folder("folders", project) / stack, os.fsencode(folder))


def require_same_folder(project: str, stack: str, folder: Path) -> None:
    """Pulumi knows a stack by its project's name, which unrelated folders may share."""
    note = home() / "folders" / project / stack
    if note.exists() and is_deployed(project, stack):
        other = Path(os.fsdecode(note.read_bytes()))
        if other.exists() and not other.samefile(folder):
            raise UsageError(
                f"Stack {stack} of a project called {project} is deployed from {other}. Work there, or give "
                "this project another `name` in its Pulumi.yaml."
            )


def variables(project: str, stack: str) -> dict[str, str]:
    """What plain `pulumi` needs to reach the stack. Without a passphrase file, the user's own applies."""
    passphrase = _passphrase_file(project, stack)
    found = {"PULUMI_CONFIG_PASSPHRASE_FILE": str(passphrase)} if passphrase.exists() else {}
    return {"PULUMI_BACKEND_URL": f"file://{state_folder()}", **found}


def prepare_new_stack(project: str, stack: str) -> None:
    private_folder("state")
    passphrase = _passphrase_file(project, stack)
    if not passphrase.exists() and not any(name in os.environ for name in _PASSPHRASE_VARIABLES):
        private_folder("passphrases", project)
        write_private(passphrase, secrets.token_urlsafe(32))


def retire(project: str, stack: str, url: str, stack_file: Path) -> Path:
    """Sets a stack's state aside, and notes where it went. Returns the folder that holds it now."""
    backup = private_folder("retired", project, f"{stack}-{time.strftime('%Y%m%d-%H%M%S')}")
    write_private(private_folder("moved", project) / stack, url)
    if stack_file.exists():
        shutil.copy(stack_file, backup)
    stored = state_folder() / ".pulumi/stacks" / project
    for ending in ("json", "json.attrs", "json.bak", "json.bak.attrs"):
        if (file := stored / f"{stack}.{ending}").exists():
            file.rename(backup / file.name)
    if (passphrase := _passphrase_file(project, stack)).exists():
        passphrase.rename(backup / "passphrase")
    return backup


def moved_to(project: str | None, stack: str) -> tuple[str, str] | None:
    """The project's name and the backend's URL."""
    notes = [each for each in home().glob(f"moved/*/{stack}") if project in (None, each.parent.name)]
    return (notes[0].parent.name, notes[0].read_text()) if len(notes) == 1 else None


def _passphrase_file(project: str, stack: str) -> Path:
    return home() / "passphrases" / project / stack
