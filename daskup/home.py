"""Where daskup keeps a user's private files."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("DASKUP_HOME") or "~/.daskup").expanduser().absolute()


def private_folder(*names: str) -> Path:
    """Create a folder under the home that only this user can enter."""
    folder = home()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in names:
        folder /= name
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder
