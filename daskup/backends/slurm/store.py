"""The jobs and the logs on the shared disk, as the login node sees them."""

import base64
import os
import re
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING

from daskup.backends.file_store import FileStore, Part
from daskup.backends.slurm import layout
from daskup.backends.slurm.login import Login

if TYPE_CHECKING:
    from daskup.backends.slurm.batch import Batch

# Files up to this size are read many at a time. A command line has room for this many names.
_SMALL_BYTES, _FILES_A_CALL = 2**18, 250


class SiteStore(FileStore):
    def __init__(self, login: Login, folder: str) -> None:
        self._login, self._folder = login, folder

    def sizes(self, prefix: str = "") -> dict[str, int]:
        depth = [] if prefix else ["-maxdepth", "2"]
        words = self._login.call("sizes", f"{self._folder}/{prefix}", *depth).split(b"\0")
        return {
            prefix + os.fsdecode(name): int(size)
            for name, size in zip(words[:-1:2], words[1::2], strict=True)
        }

    def read(self, name: str, offset: int, length: int) -> bytes:
        return self._login.call("read", f"{self._folder}/{name}", str(offset), str(length))

    def read_many(self, parts: Sequence[Part]) -> list[bytes]:
        small = [name for name, offset, length in parts if not offset and length <= _SMALL_BYTES]
        starts, separator = dict[str, bytes](), secrets.token_hex(16)
        for index in range(0, len(small), _FILES_A_CALL):
            names = small[index : index + _FILES_A_CALL]
            output = self._login.call("read_starts", self._folder, separator, str(_SMALL_BYTES), *names)
            starts |= dict(zip(names, output.split(separator.encode())[:-1], strict=True))
        return [
            starts[name][offset : offset + length]
            if name in starts and offset + length <= _SMALL_BYTES
            else self.read(name, offset, length)
            for name, offset, length in parts
        ]

    def write(self, name: str, data: bytes) -> None:
        self._login.call("write", f"{self._folder}/{name}", base64.b64encode(data).decode())

    def remove(self, prefix: str) -> None:
        self._login.call("remove_folder", f"{self._folder}/{prefix}")


class SiteLogs:
    """The logs of the latest run, under names such as `NODE/FILE`."""

    def __init__(self, batch: "Batch") -> None:
        self._batch = batch
        self._run = SiteStore(batch.login, batch.current)
        self._paths: dict[str, str] = {}

    def sizes(self) -> dict[str, int]:
        sizes = {}
        for path, size in self._batch.files(layout.OUTPUT, "nodes/*/logs/*.log", what="sizes").items():
            name = "head/slurm.log" if path == layout.OUTPUT else re.sub(r"nodes/([^/]+)/logs/", r"\1/", path)
            sizes[name], self._paths[name] = int(size), path
        return sizes

    def read(self, name: str, offset: int, length: int) -> bytes:
        return self._run.read(self._paths[name], offset, length)
