"""Merges what a job's tasks wrote on other nodes into its folder on the head. Every method blocks."""

import hashlib
import os
import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .entries import FOLDER, inside, parents_of
from .job_folder import JobFolder
from .listing import Stamp, listing_of, put_in_place, read_part, remove_entry, stamp_of
from .watch import FolderWatch

_HEAD = "the head"
_SHOWN_CONFLICTS = 3


@dataclass(frozen=True)
class _HandedIn:
    node: str
    stamp: Stamp
    digest: bytes


class FolderMerge:
    def __init__(self, folder: JobFolder) -> None:
        """Make it before the job's first line runs."""
        self._files = folder.files
        self._incoming = folder.path / "handed-in"
        self._sent = listing_of(folder.files)
        self._handed_in: dict[str, _HandedIn] = {}
        # By a file's name and the node whose version was turned down, the node that wrote the other.
        self._conflicts: dict[tuple[str, str], str] = {}
        # It tells a file that was overwritten from one that was deleted first.
        self._watch: FolderWatch | None = None
        self._lock = threading.Lock()

    def list_folder(self) -> dict[str, Any]:
        with self._lock:
            self._forget_deleted()
            for name in list(self._handed_in):
                self._writer_of(name)
        return {"entries": [(os.fsencode(name), *stamp) for name, stamp in listing_of(self._files).items()]}

    def touch_folder(self) -> dict[str, Any]:
        """The job's scheduler then sees a change."""
        os.utime(self._files)
        return {}

    def read_from_folder(self, parts: Sequence[tuple[bytes, int, int]]) -> dict[str, Any]:
        return {"parts": [read_part(self._path(name), offset, length) for name, offset, length in parts]}

    def upload_to_folder(self, node: str, offset: int, data: bytes) -> dict[str, Any]:
        """Takes a part of the file that the node adds next."""
        self._incoming.mkdir(exist_ok=True)
        with self._upload_of(node).open("ab" if offset else "wb") as file:
            file.write(data)
        return {}

    def add_to_folder(self, node: str, name: bytes, kind: str) -> dict[str, Any]:
        path, text, upload = self._path(name), os.fsdecode(name), self._upload_of(node)
        with self._lock:
            self._forget_deleted()
            present, writer, digest = stamp_of(path), self._writer_of(text), _digest(upload)
            self._conflicts.pop((text, node), None)
            if present and (present[0] == FOLDER) != (kind == FOLDER):
                self._conflicts[text, node] = writer or _HEAD
            elif kind == FOLDER:
                path.mkdir(parents=True, exist_ok=True)
            elif writer in (None, node):
                self._handed_in[text] = _HandedIn(node, put_in_place(upload, kind, path), digest)
                self._watch = self._watch or FolderWatch(self._files)
                self._forget_deleted()  # This also watches a folder that is new.
            elif digest != _digest(path):
                self._conflicts[text, node] = writer or _HEAD
            return {"stamp": stamp_of(path)}

    def remove_from_folder(self, name: bytes, stamp: Sequence[Any]) -> dict[str, Any]:
        """Only if it is still as the node knew it."""
        with self._lock:
            if stamp_of(path := self._path(name)) == tuple(stamp):
                remove_entry(path, stamp[0])
        return {}

    def finish(self) -> str | None:
        """Returns what is wrong if nodes wrote different files under one name."""
        with self._lock:
            self._forget_deleted()
            for name in list(self._handed_in):
                self._writer_of(name)
            shutil.rmtree(self._incoming, ignore_errors=True)
            if self._watch:
                self._watch.close()
        if not self._conflicts:
            return None
        named = [
            f"{name!r} ({first} and {second})" for (name, second), first in sorted(self._conflicts.items())
        ]
        more = f", and {len(named) - _SHOWN_CONFLICTS} more" if len(named) > _SHOWN_CONFLICTS else ""
        return (
            f"Two nodes wrote different files under one name: {', '.join(named[:_SHOWN_CONFLICTS])}{more}. "
            "Give each task a file of its own, and delete a file before you write it again."
        )

    def _writer_of(self, name: str) -> str | None:
        """None if there is no such file, or it is still as it was sent."""
        path = self._files / name
        present = stamp_of(path)
        if handed := self._handed_in.get(name):
            if present == handed.stamp:
                return handed.node
            if present and (present[0] == FOLDER or _digest(path) != handed.digest):
                self._conflicts[name, _HEAD] = handed.node
            del self._handed_in[name]
        return None if present in (None, self._sent.get(name)) else _HEAD

    def _forget_deleted(self) -> None:
        if removed := self._watch and self._watch.changes():
            for name in [
                each for each in self._handed_in if not removed.isdisjoint([each, *parents_of(each)])
            ]:
                if stamp_of(self._files / name) != self._handed_in[name].stamp:
                    del self._handed_in[name]

    def _upload_of(self, node: str) -> Path:
        return self._incoming / hashlib.sha256(node.encode()).hexdigest()

    def _path(self, name: bytes) -> Path:
        return inside(self._files, os.fsdecode(name))


def _digest(path: Path) -> bytes:
    if path.is_symlink():
        return hashlib.sha256(os.fsencode(path.readlink())).digest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
