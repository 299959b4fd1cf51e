"""Which files on this machine a fetch brought, so that they can be told from the user's own.

It is a stored format, `fetched.db` in daskup's home. Without it, every file counts as the user's.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from daskup.errors import UsageError
from daskup.home import home, private_folder

_LOCK_SECONDS = 3600
_CHECKED_PER_FETCH = 500
_TABLE = """CREATE TABLE IF NOT EXISTS brought (
    path BLOB PRIMARY KEY, size INTEGER, mtime_ns INTEGER, job TEXT, depth INTEGER, is_result INTEGER,
    is_copy INTEGER
)"""


class Brought(NamedTuple):
    size: int
    mtime_ns: int
    job: str
    # How many levels it lies below the file or folder that was fetched.
    depth: int
    # Whether the job wrote it. If not, it is a copy of an input.
    is_result: bool
    # Whether it is here only because a fetch copied it. If not, it may be the user's, and is never deleted.
    is_copy: bool

    def is_unedited(self, facts: os.stat_result) -> bool:
        return (self.size, self.mtime_ns) == (facts.st_size, facts.st_mtime_ns)


class FetchHistory:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, path: Path) -> Brought | None:
        query = "SELECT * FROM brought WHERE path = ?"
        row = self._database.execute(query, [os.fsencode(path)]).fetchone()
        return Brought(*row[1:]) if row else None

    def below(self, folder: Path) -> dict[str, Brought]:
        """By their names from the folder."""
        prefix = os.fsencode(folder).rstrip(b"/") + b"/"
        query = "SELECT * FROM brought WHERE path > ? AND path < ?"
        rows = self._database.execute(query, [prefix, prefix[:-1] + b"0"])  # "0" follows "/".
        return {os.fsdecode(path[len(prefix) :]): Brought(*rest) for path, *rest in rows}

    def add(self, path: Path, job: str, depth: int, is_result: bool, is_copy: bool) -> None:
        facts = path.lstat()
        row = [os.fsencode(path), facts.st_size, facts.st_mtime_ns, job, depth, is_result, is_copy]
        self._database.execute("REPLACE INTO brought VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def forget(self, path: Path) -> None:
        self._database.execute("DELETE FROM brought WHERE path = ?", [os.fsencode(path)])

    def forget_some_deleted(self) -> None:
        """A sample each time keeps the history small and a fetch quick."""
        sample = self._database.execute(
            "SELECT path FROM brought ORDER BY random() LIMIT ?", [_CHECKED_PER_FETCH]
        )
        for (path,) in sample.fetchall():
            if not os.path.lexists(path):
                self.forget(Path(os.fsdecode(path)))


@contextmanager
def fetch_history() -> Iterator[FetchHistory]:
    """Only one process or thread holds it at a time, so fetches change their folders in turn."""
    file = home() / "fetched.db"
    with suppress(OSError):
        private_folder()
    # A container may have no home to write to.
    place = file if os.access(file.parent, os.W_OK) else ":memory:"
    try:
        with closing(sqlite3.connect(place, timeout=_LOCK_SECONDS, isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE")
            database.execute(_TABLE)
            try:
                yield FetchHistory(database)
            finally:
                database.commit()  # After an error too, since the files that moved stay moved.
    except sqlite3.Error as error:
        raise UsageError(
            f"Cannot use {file}, the list of fetched files: {error}. It can be deleted."
        ) from None
