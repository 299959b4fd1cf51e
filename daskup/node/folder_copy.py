"""A node's copy of a job's folder. The node's workers share it, and keep it in step with the head's."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .file_entries import FOLDER, inside
from .folder import write_private
from .folder_listing import Stamp, listing_of, put_in_place, read_part, remove_entry, stamp_of
from .wire import Channel, HeadAccess

PART_BYTES = 2**22
_MOST_FILES_A_REQUEST = 500
# For each name, its stamps here and on the head when the two were last the same.
Known = dict[str, tuple[Stamp, Stamp]]


class FolderCopy:
    def __init__(self, folder: Path, job: str, node: str, head: HeadAccess) -> None:
        self.files = folder / "files"
        self.files.mkdir(exist_ok=True)
        self._folder, self._job, self._node, self._head = folder, job, node, head

    def push(self) -> None:
        """Hands the head what was written or deleted here."""
        with self._locked() as known:
            self._push(known)

    def pull(self) -> None:
        """The same, and then takes what has changed there."""
        with self._locked() as known:
            self._push(known)
            with self._head.connect() as head:
                entries = head.call("list_folder", job=self._job)["entries"]
                theirs: dict[str, Stamp] = {os.fsdecode(name): (kind, *rest) for name, kind, *rest in entries}
                for name in sorted(known, reverse=True):
                    is_replaced = name in theirs and (theirs[name][0] == FOLDER) != (
                        known[name][0][0] == FOLDER
                    )
                    if (name not in theirs or is_replaced) and self._is_as_known(name, known):
                        remove_entry(self.files / name, known.pop(name)[0][0])
                changed = {
                    name: stamp for name, stamp in theirs.items() if known.get(name, [0, 0])[1] != stamp
                }
                self._take(head, changed, known)

    def _push(self, known: Known) -> None:
        ours = listing_of(self.files)
        gone = sorted(known.keys() - ours.keys(), reverse=True)
        changed = sorted(name for name, stamp in ours.items() if known.get(name, [0])[0] != stamp)
        if not (gone or changed):
            return
        with self._head.connect() as head:
            for name in gone:
                head.call("remove_from_folder", job=self._job, name=os.fsencode(name), stamp=known[name][1])
                del known[name]
            for name in changed:
                known[name] = ours[name], self._send(head, name, ours[name])

    def _send(self, head: Channel, name: str, stamp: Stamp) -> Stamp:
        kind, size, _ = stamp
        for offset in range(0, size or 1, PART_BYTES):
            data = read_part(self.files / name, offset, min(PART_BYTES, size - offset))
            head.call("upload_to_folder", job=self._job, node=self._node, offset=offset, data=data)
        merged = head.call("add_to_folder", job=self._job, node=self._node, name=os.fsencode(name), kind=kind)
        kind, size, time = merged["stamp"]
        return kind, size, time

    def _take(self, head: Channel, changed: dict[str, Stamp], known: Known) -> None:
        partial = self._folder / "partial"
        for name, offset, data in self._parts(head, changed):
            kind, size, _ = changed[name]
            with partial.open("ab" if offset else "wb") as file:
                file.write(data)
            destination = inside(self.files, name)
            if kind == FOLDER:
                destination.mkdir(parents=True, exist_ok=True)
            elif offset + PART_BYTES < size or not self._is_as_known(name, known):
                continue
            else:
                put_in_place(partial, kind, destination)
            if stamp := stamp_of(destination):
                known[name] = stamp, changed[name]

    def _parts(self, head: Channel, changed: dict[str, Stamp]) -> Iterator[tuple[str, int, bytes]]:
        wanted = [
            (name, offset, min(PART_BYTES, size - offset))
            for name, (_, size, _) in sorted(changed.items(), reverse=True)
            for offset in reversed(range(0, size or 1, PART_BYTES))
        ]
        while wanted:
            batch: list[tuple[str, int, int]] = []
            total = 0
            while wanted and total < PART_BYTES and len(batch) < _MOST_FILES_A_REQUEST:
                batch.append(wanted.pop())
                total += batch[-1][2]
            parts = [(os.fsencode(name), offset, length) for name, offset, length in batch]
            replies = head.call("read_from_folder", job=self._job, parts=parts)["parts"]
            yield from ((name, offset, data) for (name, offset, _), data in zip(batch, replies, strict=True))

    def _is_as_known(self, name: str, known: Known) -> bool:
        """Another worker's task may be writing it right now."""
        return stamp_of(self.files / name) == (known[name][0] if name in known else None)

    @contextmanager
    def _locked(self) -> Iterator[Known]:
        path = self._folder / "known.json"
        with (self._folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            stored = json.loads(path.read_bytes()) if path.exists() else {}
            known: Known = {name: (tuple(here), tuple(there)) for name, (here, there) in stored.items()}
            try:
                yield known
            finally:
                write_private(path, json.dumps(known))
