"""The files of one job. `job.json` and the layout are a stored format."""

import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

from .folder import write_private
from .stored import from_stored

RECORD_FILE = "job.json"
STREAMS = ("stdout", "stderr")
ARCHIVE_NAME = ".daskup-folder.zip"
# A script of the user's, the process behind a notebook's cells, or daskup's own, which leaves nothing behind.
SCRIPT, NOTEBOOK, INTERNAL = "script", "notebook", "internal"


@dataclass(frozen=True)
class JobRecord:
    id: str
    kind: str
    script: str
    arguments: list[str]
    # Where it works, if not in its own folder.
    cwd: str | None
    started_at: float
    ended_at: float | None = None
    returncode: int | None = None
    # Whether anyone has read its output to the end.
    collected: bool = False
    # Whether someone asked for its end.
    cancelled: bool = False
    # What daskup has to add to its output.
    note: str | None = None

    @classmethod
    def from_json(cls, text: bytes) -> "JobRecord":
        return from_stored(cls, json.loads(text))


def is_job_id(text: str) -> bool:
    return bool(re.fullmatch(r"[a-z0-9-]{1,64}", text))


def inside(folder: Path, name: str) -> Path:
    relative = PurePosixPath(name)
    if relative.is_absolute() or ".." in relative.parts:
        raise ValueError(f"{name!r} lies outside the job's folder")
    return folder / relative


class JobFolder:
    def __init__(self, root: Path, job: str) -> None:
        if not is_job_id(job):
            raise ValueError(f"{job!r} is not a job id")
        self.path = root / job
        self.files = self.path / "files"
        self.archive = self.files / ARCHIVE_NAME
        # There from when a notebook sends a cell until that has run.
        self.cell = self.path / "cell"
        self._sent = self.path / "sent.json"

    def read_record(self) -> JobRecord | None:
        try:
            return JobRecord.from_json((self.path / RECORD_FILE).read_bytes())
        except (OSError, KeyError, TypeError, ValueError):
            return None

    def write_record(self, record: JobRecord) -> None:
        write_private(self.path / RECORD_FILE, json.dumps(asdict(record)))

    def unpack(self) -> bytes:
        content = self.archive.read_bytes()
        with zipfile.ZipFile(self.archive) as archive:
            for member in archive.infolist():
                Path(archive.extract(member, self.files)).chmod(0o600 | member.external_attr >> 16 & 0o100)
        self.archive.unlink()
        return content

    def note_what_was_sent(self) -> None:
        write_private(self._sent, json.dumps(dict(_versions(self.files, self.files))))

    def unchanged(self) -> list[str]:
        """The files in its own folder that are still as they were sent."""
        sent = self._read_sent()
        return [name for name, seen in _versions(self.files, self.files) if seen == sent.get(name)]

    def sent_bytes(self) -> int:
        return sum(size for size, _ in self._read_sent().values())

    def output_bytes(self) -> int:
        with suppress(OSError):
            return sum((self.path / stream).stat().st_size for stream in STREAMS)
        return 0

    def remove_output_and_copies(self) -> None:
        copies = [self.files / name for name in self.unchanged()]
        for path in (*copies, self._sent, *(self.path / stream for stream in STREAMS)):
            path.unlink(missing_ok=True)

    def _read_sent(self) -> dict[str, list[int]]:
        with suppress(OSError, ValueError):
            return dict(json.loads(self._sent.read_bytes()))
        return {}


def job_folders(root: Path) -> list[JobFolder]:
    """The oldest first."""
    return [JobFolder(root, path.name) for path in sorted(root.glob("*")) if is_job_id(path.name)]


def matching_files(folder: Path, pattern: str) -> list[str] | None:
    """The pattern names a file, a folder, or several with wildcards. None if there is no such thing."""
    named = inside(folder, pattern)
    matches = [named] if named.exists() else list(folder.glob(pattern))
    return [name for match in matches for name, _ in _versions(folder, match)] if matches else None


def _versions(root: Path, start: Path) -> Iterator[tuple[str, list[int]]]:
    walked = (Path(folder, name) for folder, _, names in os.walk(start) for name in names)
    for path in walked if start.is_dir() else [start]:
        if path.is_file() and "__pycache__" not in path.parts:
            facts = path.stat()
            yield path.relative_to(root).as_posix(), [facts.st_size, facts.st_mtime_ns]
