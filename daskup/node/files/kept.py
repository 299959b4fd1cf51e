"""What a store holds of each script job, and which jobs are still *unfetched*. It is a stored format.

ID/job.json           the job's record
ID/stdout, ID/stderr  its output
ID/files/NAME         what it wrote
ID/results.json       a `Listing`, which is written after the files that it names
ID/fetched.json       a `Receipt`

Where the head's own jobs folder is the store, it also holds the job's inputs and `sent.json`. The jobs of
release 0.1.0 have no listing and no receipt.
"""

import hashlib
import json
import re
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..stored import from_stored
from .entries import FILE, FOLDER, INPUT, STAGING_PREFIX, WRITTEN, Entry, is_daskups_own, parents_of
from .job_folder import RECORD_FILE, SCRIPT, SENT_FILE, STREAMS, JobFolder, JobRecord, is_job_id
from .store import FileStore

LISTING_FILE, RECEIPT_FILE = "results.json", "fetched.json"
# How much room the jobs that were fetched may take, on the head and in the store.
MOST_FETCHED_BYTES = 5 * 10**9
_UNSAFE_IN_KEYS = re.compile(r"[\x00-\x1f\x7f#?\\\ud800-\udfff]")
_MOST_KEY_BYTES = 800


@dataclass(frozen=True)
class Listing:
    # All of the job's folder, with origins.
    entries: list[Entry] = field(default_factory=list)
    # Whether it was made after the job's end.
    is_final: bool = False
    # What is yet to be copied or could not be, as `stdout` or `files/NAME`. While the job runs, an earlier
    # version counts as a copy.
    missing: list[str] = field(default_factory=list)

    def to_json(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @classmethod
    def from_json(cls, text: bytes) -> "Listing":
        data = json.loads(text)
        return from_stored(cls, data | {"entries": [Entry(*each) for each in data["entries"]]})


@dataclass(frozen=True)
class Receipt:
    """What clients have taken of a job after its end."""

    # The written files that were fetched.
    files: list[str] = field(default_factory=list)
    # Whether the output was read to its end. The head notes that in the job's record instead.
    output: bool = False

    def adding(self, files: Iterable[str] = (), output: bool = False) -> "Receipt":
        return Receipt(sorted({*self.files, *files}), self.output or output)

    def to_json(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @classmethod
    def from_json(cls, text: bytes) -> "Receipt":
        """One that is damaged counts as empty, which only keeps more."""
        return from_stored(cls, _parsed(text))


def read_receipt(job: JobFolder) -> Receipt:
    with suppress(FileNotFoundError):
        return Receipt.from_json((job.path / RECEIPT_FILE).read_bytes())
    return Receipt()


def is_unfetched(record: JobRecord, written: Collection[str], has_output: bool, receipt: Receipt) -> bool:
    """`written` names the files and links that the job wrote."""
    if record.kind != SCRIPT:
        return False
    is_output_wanted = not (record.collected or receipt.output or record.cancelled or receipt.files)
    return bool(set(written).difference(receipt.files)) or (has_output and is_output_wanted)


def written_names(entries: Iterable[Entry]) -> list[str]:
    return [each.name for each in entries if each.origin == WRITTEN and each.kind != FOLDER]


def copy_name(name: str) -> str:
    """The name of a file's copy, below the job's id. A bucket's keys cannot hold every file name."""
    if _UNSAFE_IN_KEYS.search(name) or len(name.encode()) > _MOST_KEY_BYTES:
        name = STAGING_PREFIX + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"files/{name}"


class KeptJob:
    """One job, as a store has it."""

    def __init__(self, store: FileStore, job: str, sizes: dict[str, int], contents: dict[str, bytes]) -> None:
        """`sizes` and `contents` are of the files directly in the job's folder, by their names there."""
        self.id = job
        self._store = store
        self._sizes = sizes
        self.record: JobRecord | None = None
        self.listing: Listing | None = None
        with suppress(KeyError, TypeError, ValueError):
            self.record = JobRecord.from_json(contents[RECORD_FILE])
        with suppress(KeyError, TypeError, ValueError):
            self.listing = Listing.from_json(contents[LISTING_FILE])
        self.receipt = Receipt.from_json(contents.get(RECEIPT_FILE, b""))

    @cached_property
    def is_in_heads_folder(self) -> bool:
        """When release 0.1.0 pruned a job, it left only the record and what the job wrote."""
        return SENT_FILE in self._sizes or (not self.listing and bool(self.file_sizes()))

    @property
    def size(self) -> int:
        entries = self.listing.entries if self.listing else []
        return sum(self._sizes.values()) + sum(each.size for each in entries if each.origin == WRITTEN)

    def size_of(self, name: str) -> int:
        return self._sizes.get(name, 0)

    def file_sizes(self) -> dict[str, int]:
        """Of what the store has in `files/`, by names that begin so."""
        sizes = self._store.sizes(f"{self.id}/files/")
        return {name.partition("/")[2]: size for name, size in sizes.items()}

    def entries(self) -> list[Entry]:
        """The listing's. In the head's own folder, also the files that came after it, told by their sizes."""
        entries = {each.name: each for each in self.listing.entries} if self.listing else {}
        if self.is_in_heads_folder and not (self.listing and self.listing.is_final):
            length = self.size_of(SENT_FILE)
            sent = _parsed(self._store.read(f"{self.id}/{SENT_FILE}", 0, length)) if length else {}
            for key, size in self.file_sizes().items():
                name = key.removeprefix("files/")
                is_fetchable = not any(
                    part == "__pycache__" or is_daskups_own(part) for part in key.split("/")
                )
                known = entries.get(name)
                if is_fetchable and not (known and (known.kind != FILE or known.size == size)):
                    origin = INPUT if sent.get(name, [None])[0] == size else WRITTEN
                    entries |= {each: Entry(each, FOLDER) for each in parents_of(name) if each not in entries}
                    entries[name] = Entry(name, FILE, size, time.time_ns(), origin=origin)
        return [entries[name] for name in sorted(entries)]

    def outdated_copies(self) -> set[str]:
        """What the store has in `files/`, though the job's folder no longer had it at the end."""
        if not (self.listing and self.listing.is_final):
            return set()
        return self.file_sizes().keys() - map(copy_name, written_names(self.listing.entries))

    def is_unfetched(self) -> bool:
        if self.record is None:  # One that is damaged may be the only trace of results.
            return RECORD_FILE in self._sizes
        missing = set(self.listing.missing if self.listing else ())
        written = [] if self.record.cwd else written_names(self.entries())
        if missing:  # Nothing can be kept of such a file, unless an earlier version was copied.
            copies = self.file_sizes()
            written = [
                name for name in written if f"files/{name}" not in missing or copy_name(name) in copies
            ]
        return is_unfetched(self.record, written, any(map(self.size_of, STREAMS)), self.receipt)


def kept_jobs(store: FileStore, job: str = "") -> list[KeptJob]:
    """All of a store's jobs with the oldest first, or only the given one if it is there."""
    sizes: dict[str, dict[str, int]] = {}
    for name, size in store.sizes(job and f"{job}/").items():
        owner, _, rest = name.partition("/")
        if is_job_id(owner) and rest and "/" not in rest:
            sizes.setdefault(owner, {})[rest] = size
    small = (RECORD_FILE, LISTING_FILE, RECEIPT_FILE)
    wanted = [(owner, name) for owner, own in sizes.items() for name in small if own.get(name)]
    # A running head may have replaced a file with a longer one.
    texts = store.read_many([(f"{owner}/{name}", 0, 2 * sizes[owner][name] + 4096) for owner, name in wanted])
    contents: dict[str, dict[str, bytes]] = {owner: {} for owner in sizes}
    for (owner, name), text in zip(wanted, texts, strict=True):
        contents[owner][name] = text
    return [KeptJob(store, owner, sizes[owner], contents[owner]) for owner in sorted(sizes)]


def prune_store(store: FileStore, budget: int = MOST_FETCHED_BYTES) -> None:
    """Remove the oldest of the fetched jobs, until the rest of them fit in the budget."""
    ended = [
        job for job in kept_jobs(store) if job.listing and job.listing.is_final and not job.listing.missing
    ]
    for job in reversed([job for job in ended if not job.is_unfetched()]):
        # A head that may not delete has left the files of the jobs that it pruned.
        if (budget := budget - job.size) < 0 or (job.record and job.record.is_pruned):
            store.remove(f"{job.id}/")


def _parsed(text: bytes) -> dict[str, Any]:
    with suppress(TypeError, ValueError):
        return dict(json.loads(text))
    return {}
