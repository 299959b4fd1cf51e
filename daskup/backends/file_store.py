"""The stores that need no target's SDK. `FileStore` itself is defined with the nodes' code."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from daskup.errors import ClusterError
from daskup.node.files.store import FileStore as FileStore
from daskup.node.files.store import Part as Part
from daskup.node.folder import write_private


class DiskStore(FileStore):
    """A folder on this machine. A link to a file counts as that file."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def sizes(self, prefix: str = "") -> dict[str, int]:
        def refuse(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        sizes = {}
        with _explained("read", self._folder):
            for parent, folders, names in os.walk(self._folder / prefix, onerror=refuse):
                if not prefix and Path(parent).parent == self._folder:
                    folders.clear()
                for path in (Path(parent, name) for name in names):
                    with suppress(FileNotFoundError):
                        if path.is_file():
                            sizes[path.relative_to(self._folder).as_posix()] = path.stat().st_size
        return sizes

    def read(self, name: str, offset: int, length: int) -> bytes:
        with _explained("read", self._folder / name), (self._folder / name).open("rb") as file:
            return os.pread(file.fileno(), length, offset)

    def write(self, name: str, data: bytes) -> None:
        with _explained("write", path := self._folder / name):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_private(path, data)

    def remove(self, prefix: str) -> None:
        with _explained("remove", self._folder / prefix), suppress(FileNotFoundError):
            shutil.rmtree(self._folder / prefix)


class MemoryStore(FileStore):
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = dict(files)

    def sizes(self, prefix: str = "") -> dict[str, int]:
        return {name: len(content) for name, content in self._files.items() if name.startswith(prefix)}

    def read(self, name: str, offset: int, length: int) -> bytes:
        if name not in self._files:
            raise ClusterError(f"There is no file {name}.")
        return self._files[name][offset : offset + length]

    def write(self, name: str, data: bytes) -> None:
        self._files[name] = data

    def remove(self, prefix: str) -> None:
        self._files = {name: data for name, data in self._files.items() if not name.startswith(prefix)}


@contextmanager
def _explained(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ClusterError(f"Cannot {verb} {error.filename or path}: {error.strerror}.") from None
