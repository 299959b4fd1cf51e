"""A folder of files, as a shell sees it."""

import os
import secrets
import shlex
from collections.abc import Sequence

from daskup.backends.file_store import FileStore, Part
from daskup.backends.shell.login import Login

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
        self._login.write(self._folder, {name: data})

    def remove(self, prefix: str) -> None:
        self._login.call("remove_folder", f"{self._folder}/{prefix}")


def release_folder(login: Login, folder: str, is_empty: bool) -> str:
    """As `Backend.release_files`, for a cluster's folder that has its jobs in `jobs`."""
    login.call("remove_folder" if is_empty else "remove_all_but_jobs", folder)
    if is_empty:
        return ""
    place, removal = f"{folder}/jobs", shlex.join(["rm", "-r", folder])
    if login.host:
        place, removal = f"{login.host}:{place}", shlex.join(["ssh", login.host, removal])
    return f"They are in {place}, and count only against your disk quota. To remove them: {removal}"
