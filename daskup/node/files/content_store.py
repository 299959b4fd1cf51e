"""The contents of the files that clients have sent, by their SHA-256, so that each is sent only once.

Jobs get copies, never links, so a job that edits a file cannot change what the next one gets.
"""

import hashlib
import os
import re
from collections.abc import Container
from pathlib import Path

CONTENTS_FOLDER = ".contents"
MOST_STORED_BYTES = 2 * 10**9
# What even the smallest file takes on disk.
_BLOCK_BYTES = 4096


class ContentStore:
    def __init__(self, spool: Path) -> None:
        self._folder = spool / CONTENTS_FOLDER

    def path(self, digest: str) -> Path:
        if not re.fullmatch(r"[0-9a-f]{64}", digest):
            raise ValueError(f"{digest!r} is not a SHA-256")
        return self._folder / digest

    def has(self, digest: str, size: int) -> bool:
        """Also marks it as just used. A power cut can leave a file short, and such a one does not count."""
        path = self.path(digest)
        try:
            os.utime(path)
            return path.stat().st_size == size
        except FileNotFoundError:
            return False

    def add(self, digest: str, file: Path) -> bool:
        """Moves the file in. Returns False, and deletes it, if it has another digest."""
        with file.open("rb") as opened:
            is_right = hashlib.file_digest(opened, "sha256").hexdigest() == digest
        if is_right:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            file.replace(self.path(digest))
        else:
            file.unlink()
        return is_right

    def trim(self, budget: int, needed: Container[str]) -> None:
        """Removes what has gone unused for longest."""
        stored = [(path.stat(), path) for path in self._folder.glob("*")]
        total = sum(max(facts.st_size, _BLOCK_BYTES) for facts, _ in stored)
        for facts, path in sorted(stored, key=lambda each: each[0].st_mtime_ns):
            if total > budget and path.name not in needed:
                total -= max(facts.st_size, _BLOCK_BYTES)
                path.unlink()
