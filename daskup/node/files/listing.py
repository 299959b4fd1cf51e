"""What a job's folder holds, in a form that tells later what has changed."""

import os
from contextlib import suppress
from pathlib import Path

from .entries import FOLDER, LINK, Entry, describe, walk

# The kind of a file that may be executed.
_PROGRAM = "program"
# A kind, a size and a time of change.
Stamp = tuple[str, int, int]


def stamp_of(path: Path) -> Stamp | None:
    """None if there is nothing, or nothing that can be copied."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if entry := describe(path.name, path, path.lstat()):
            return _stamp(entry)
    return None


def listing_of(root: Path) -> dict[str, Stamp]:
    return {entry.name: _stamp(entry) for entry in walk(root)}


def _stamp(entry: Entry) -> Stamp:
    return _PROGRAM if entry.is_executable else entry.kind, entry.size, entry.mtime_ns


def read_part(path: Path, offset: int, length: int) -> bytes:
    """A link's content is where it leads. What has gone has none."""
    with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
        if path.is_symlink():
            return os.fsencode(path.readlink())[offset : offset + length]
        with path.open("rb") as file:
            return os.pread(file.fileno(), length, offset)
    return b""


def put_in_place(content: Path, kind: str, destination: Path) -> Stamp:
    """Moves a file that holds what `read_part` gave, and returns its stamp."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    if kind == LINK:
        target = os.fsdecode(content.read_bytes())
        content.unlink()
        content.symlink_to(target)
    else:
        content.chmod(0o700 if kind == _PROGRAM else 0o600)
    stamp = stamp_of(content)
    assert stamp
    content.replace(destination)
    return stamp


def remove_entry(path: Path, kind: str) -> None:
    """A folder that still holds something stays."""
    with suppress(OSError):
        path.rmdir() if kind == FOLDER else path.unlink()
