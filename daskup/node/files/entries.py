"""How the head and a client describe files to each other.

An entry is one file, folder or link. Its name is its path from the job's folder, with slashes. A fetch path
is a name or a wildcard pattern, and a root is a name that a fetch path matches.
"""

import json
import os
import stat
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

FILE, FOLDER, LINK = "file", "folder", "link"
# Where an entry of a job's folder comes from.
WRITTEN = "written"  # The job made or changed it.
INPUT = "input"  # It was there before the job, and is the user's.
ASKED = "asked"  # It is an input that `.daskupignore` asks for by name.
UNSURE = "unsure"  # It changed before the job, while another ran that does not name it.
EARLIER = "earlier"  # It was there before the job, and is the result of another.
LATER = "later"  # It changed after the job had ended.
CONTESTED = "contested"  # Another job may have changed it since this one started.
# Folders that a fetch makes for its own use, which are neither sent nor fetched.
STAGING_PREFIX, SET_ASIDE_FOLDER = ".daskup-fetch-", ".daskup-set-aside"


class Entry(NamedTuple):
    name: str
    kind: str
    size: int = 0
    mtime_ns: int = 0
    is_executable: bool = False
    # A link's target. For a file, its SHA-256 on the way to the head, and its inode on the way back.
    content: str = ""
    origin: str = INPUT


def encode(data: object) -> bytes:
    """As JSON, which unlike msgpack carries names that are not UTF-8."""
    return zlib.compress(json.dumps(data).encode(), 1)


def decode(data: bytes) -> Any:
    return json.loads(zlib.decompress(data))


def inside(folder: Path, name: str) -> Path:
    relative = PurePosixPath(name)
    if relative.is_absolute() or ".." in relative.parts:
        raise ValueError(f"{name!r} lies outside the job's folder")
    return folder / relative


def parents_of(name: str) -> Iterator[str]:
    """The nearest first, and without the job's folder itself."""
    while name := name.rpartition("/")[0]:
        yield name


def is_daskups_own(file_name: str) -> bool:
    return file_name == SET_ASIDE_FOLDER or file_name.startswith(STAGING_PREFIX)


def root_of(fetch_path: str, name: str) -> str | None:
    """The name, or the folder above it, that the fetch path matches. It is empty for the whole folder."""
    parts = name.split("/")
    length = _matched_length([each for each in fetch_path.split("/") if each not in ("", ".")], parts)
    return None if length is None else "/".join(parts[:length])


def _matched_length(pattern: Sequence[str], parts: Sequence[str]) -> int | None:
    if not pattern:
        return 0
    if pattern[0] == "**":
        rests = ((skipped, _matched_length(pattern[1:], parts[skipped:])) for skipped in range(len(parts)))
        return next((skipped + rest for skipped, rest in rests if rest is not None), None)
    if parts and (parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0])):
        rest = _matched_length(pattern[1:], parts[1:])
        return None if rest is None else rest + 1
    return None


def describe(name: str, path: str | Path, facts: os.stat_result) -> Entry | None:
    """None for a socket, a pipe or a device, which no copy can carry."""
    if stat.S_ISDIR(facts.st_mode):
        return Entry(name, FOLDER)
    if stat.S_ISLNK(facts.st_mode):
        return Entry(name, LINK, facts.st_size, facts.st_mtime_ns, content=os.readlink(path))  # noqa: PTH115
    if stat.S_ISREG(facts.st_mode):
        is_executable = bool(facts.st_mode & stat.S_IXUSR)
        return Entry(name, FILE, facts.st_size, facts.st_mtime_ns, is_executable, str(facts.st_ino))
    return None


def walk(folder: Path, start: str = "") -> Iterator[Entry]:
    """What lies below `start`, without following links. Files may come and go meanwhile."""
    waiting = [start]
    while waiting:
        parent = waiting.pop()
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder / parent) as children:
            for child in children:
                if child.name == "__pycache__" or is_daskups_own(child.name):
                    continue
                name = f"{parent}/{child.name}" if parent else child.name
                with suppress(FileNotFoundError):
                    if entry := describe(name, child.path, child.stat(follow_symlinks=False)):
                        waiting += [name] if entry.kind == FOLDER else []
                        yield entry


def portable_target(folder: Path, link: Entry) -> str | None:
    """A target that leads to the same place in a copy of the folder. None if the link leads out of it."""
    real_folder, path = Path(os.path.realpath(folder)), folder / link.name
    if not (target := Path(os.path.realpath(path))).is_relative_to(real_folder):
        return None
    as_written = PurePosixPath(os.path.normpath(PurePosixPath(link.name).parent / link.content))
    if as_written.is_absolute() or ".." in as_written.parts:
        return os.path.relpath(target, os.path.realpath(path.parent))
    return link.content


def matching(folder: Path, fetch_path: str) -> Iterator[Entry]:
    """The entries that a fetch of the path stands for."""
    named = inside(folder, fetch_path)
    for match in [named] if os.path.lexists(named) else folder.glob(fetch_path):
        name = "" if match == folder else match.relative_to(folder).as_posix()
        if any(part == "__pycache__" or is_daskups_own(part) for part in name.split("/")):
            continue
        with suppress(FileNotFoundError):
            # Whoever names a link wants what it leads to.
            root = describe(name, match, match.stat() if match.exists() else match.lstat())
            if root and name:
                yield root
            if root and root.kind == FOLDER:
                yield from (_as_fetched(folder, match, entry) for entry in walk(folder, name))


def _as_fetched(folder: Path, root: Path, entry: Entry) -> Entry:
    """A link to a file that is not fetched with it would lead nowhere, so it gives way to the file."""
    if entry.kind != LINK:
        return entry
    path = folder / entry.name
    if target := portable_target(root, entry._replace(name=path.relative_to(root).as_posix())):
        return entry._replace(content=target)
    return (path.is_file() and describe(entry.name, path, path.stat())) or entry
