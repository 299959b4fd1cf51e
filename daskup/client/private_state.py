"""Pulumi state for someone who has no backend: a file backend in daskup's home. A stored layout."""

import os
import secrets
from pathlib import Path

from daskup.home import home, private_folder
from daskup.node.folder import write_private

_PASSPHRASE_VARIABLES = ("PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE")


def state_folder() -> Path:
    return home() / "state"


def stored_stacks() -> list[tuple[str, str]]:
    """As (project, stack)."""
    return sorted((file.parent.name, file.stem) for file in state_folder().glob(".pulumi/stacks/*/*.json"))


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


def _passphrase_file(project: str, stack: str) -> Path:
    return home() / "passphrases" / project / stack
