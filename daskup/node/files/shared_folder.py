"""Whose files are whose, for a job that ran in its caller's folder and not in one of its own.

Such a folder may be huge, and other jobs and the user write there too. So nothing in it is copied or
recorded. A file belongs to the job that ran when it last changed, and doubt is reported.
"""

import math
import os
import re
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from .entries import CONTESTED, EARLIER, FOLDER, INPUT, LATER, LINK, UNSURE, WRITTEN, Entry, root_of
from .job_folder import SCRIPT, JobFolder, JobRecord, job_folders

# The kernel stamps files from a clock that lags by up to this much.
_TICK_SECONDS = 0.01
_QUOTED = re.compile(r"""("[^"\n]*"|'[^'\n]*')""")


class _Run:
    def __init__(self, folder: JobFolder, record: JobRecord, head_started_at: float) -> None:
        self._folder, self._record = folder, record
        self.cwd = os.path.realpath(record.cwd or "")
        self.start = record.started_at
        # A job with no end is running, unless a stop of the cluster cut it off.
        self.end = record.ended_at or (math.inf if self.start >= head_started_at else head_started_at)

    def asks_for(self, path: str) -> bool:
        name = os.path.relpath(path, self.cwd)
        return any(root_of(each, name) for each in self._fetch_paths)

    def mentions(self, word: str) -> bool:
        """As a whole name, in an argument or between quotes in the script."""
        return word in self._text and bool(re.search(rf"(?<![\w.-]){re.escape(word)}(?![\w.-])", self._text))

    def may_have_written(self, path: str) -> bool:
        return self.asks_for(path) or any(map(self.mentions, Path(path).relative_to(self.cwd).parts))

    @cached_property
    def _fetch_paths(self) -> list[str]:
        return self._folder.fetch_paths()

    @cached_property
    def _text(self) -> str:
        source = b""
        with suppress(OSError):
            source = (self._folder.files / self._record.script).read_bytes()
        return " ".join([*_QUOTED.findall(os.fsdecode(source)), *self._record.arguments])


def with_origins_by_time(
    spool: Path, record: JobRecord, entries: Iterable[Entry], head_started_at: float
) -> list[Entry]:
    ours = _Run(JobFolder(spool, record.id), record, head_started_at)
    others = [
        _Run(folder, other, head_started_at)
        for folder in job_folders(spool)
        if (other := folder.read_record())
        and other.cwd
        and other.kind == SCRIPT
        and other.id != record.id
        and other.has_begun
    ]
    lead, precision = _clock_of(ours.cwd)

    def origin(entry: Entry) -> str:
        path = f"{ours.cwd.rstrip('/')}/{entry.name}"
        # Unlike the modification time, a program cannot set this one.
        changed = max(os.lstat(path).st_ctime, 0 if entry.kind == LINK else Path(path).stat().st_ctime) - lead
        rivals = [
            each
            for each in others
            if each.start - precision <= changed <= each.end and path.startswith(f"{each.cwd.rstrip('/')}/")
        ]
        if changed < ours.start - precision:
            if any(each.may_have_written(path) for each in rivals):
                return EARLIER
            # A job may compute the name, but the user also works in this folder while jobs run.
            return UNSURE if rivals and entry.kind != FOLDER else INPUT
        if changed > ours.end:
            return CONTESTED if rivals else INPUT if entry.kind == FOLDER else LATER
        return WRITTEN if entry.kind == FOLDER or _is_only_ours(path, ours, rivals) else CONTESTED

    found = []
    for entry in entries:
        with suppress(FileNotFoundError):
            found.append(entry._replace(origin=origin(entry)))
    return found


def _is_only_ours(path: str, ours: _Run, rivals: list[_Run]) -> bool:
    """Of jobs that ran at once, this one must have named the file, and no other any part of its path."""
    if not rivals:
        return True
    is_named = ours.asks_for(path) or ours.mentions(Path(path).name)
    return is_named and not any(each.may_have_written(path) for each in rivals)


def _clock_of(folder: str) -> tuple[float, float]:
    """By how many seconds the folder's file server is ahead of this machine, and how precise it is."""
    with suppress(OSError):
        before = time.time()
        with tempfile.TemporaryFile(dir=folder) as probe:
            stamp = os.fstat(probe.fileno()).st_ctime
        precision = 1 if stamp.is_integer() else _TICK_SECONDS
        return stamp - min(max(stamp, before - precision), time.time()), precision
    return 0, _TICK_SECONDS
