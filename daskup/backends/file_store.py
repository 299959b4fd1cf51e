"""Files that can be read with no scheduler: logs, and the output of jobs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from daskup.errors import ClusterError


class FileStore(Protocol):
    def sizes(self) -> dict[str, int]:
        """Of every file, by its name, which is like `group/file`."""

    def read(self, name: str, offset: int, length: int) -> bytes: ...


class DiskStore:
    """The files that match the patterns. Their names may be given a group of their own."""

    def __init__(self, folder: Path, *patterns: str, group: str = "") -> None:
        self._folder = folder
        self._patterns = patterns
        self._prefix = f"{group}/" if group else ""

    def sizes(self) -> dict[str, int]:
        sizes = {}
        for path in (path for pattern in self._patterns for path in self._folder.glob(pattern)):
            try:
                sizes[self._prefix + path.relative_to(self._folder).as_posix()] = path.stat().st_size
            except FileNotFoundError:
                continue
        return sizes

    def read(self, name: str, offset: int, length: int) -> bytes:
        path = self._folder / name.removeprefix(self._prefix)
        try:
            with path.open("rb") as file:
                return os.pread(file.fileno(), length, offset)
        except OSError as error:
            raise ClusterError(f"Cannot read {path}: {error.strerror}.") from None


class MemoryStore:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files

    def sizes(self) -> dict[str, int]:
        return {name: len(content) for name, content in self._files.items()}

    def read(self, name: str, offset: int, length: int) -> bytes:
        return self._files[name][offset : offset + length]
