"""The two places from which a fetch takes a job's files: the head that ran it, and the target's store."""

import bisect
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from daskup.backends.file_store import FileStore
from daskup.client.file_names import shown
from daskup.client.job import HeadJob
from daskup.client.session import RefusalError
from daskup.client.transfer import Piece, download, write_piece
from daskup.errors import ClusterError
from daskup.node.files.earlier_parts import with_earlier_parts
from daskup.node.files.entries import (
    EARLIER,
    FILE,
    FOLDER,
    INPUT,
    LINK,
    WRITTEN,
    Entry,
    decode,
    encode,
    root_of,
)
from daskup.node.files.kept import RECEIPT_FILE, KeptJob, copy_name

_MOST_LINKS_IN_A_ROW = 40


@dataclass(frozen=True)
class Found:
    """What some fetch paths match."""

    entries: list[Entry]
    has_ended: bool
    # The inputs that the source lacks.
    pruned: list[str] = field(default_factory=list)
    # The written files that never reached the source.
    missing: list[str] = field(default_factory=list)


class FetchSource(Protocol):
    id: str

    def find(self, paths: Sequence[str]) -> Found: ...

    def download(self, files: Sequence[Entry], staging: Path) -> set[str]:
        """Returns the names of the files that have changed since `find`, which are not kept."""

    def note_fetched(self, names: Sequence[str]) -> None:
        """Record that these written files need not be kept any more. Raises ClusterError if it cannot."""


class HeadSource:
    def __init__(self, job: HeadJob, shared_cwd: str | None) -> None:
        self.id = job.id
        self._job = job
        self._shared_cwd = shared_cwd
        self._is_release_0_1 = False

    def find(self, paths: Sequence[str]) -> Found:
        entries: list[Entry] = []
        page: dict[str, Any] = {"next_after": ""}
        try:
            while page["next_after"] is not None:
                reply = self._job.call("list_entries", query=encode([paths, page["next_after"]]))
                page = decode(reply["page"])
                entries += [Entry(*each) for each in page["entries"]]
        except RefusalError as error:
            if "has no handler" not in str(error):
                raise
            self._is_release_0_1 = True
            return Found(self._find_on_release_0_1(paths), has_ended=False)
        return Found(entries, page["has_ended"], page["pruned"])

    def download(self, files: Sequence[Entry], staging: Path) -> set[str]:
        if not self._is_release_0_1:
            return download(
                lambda batch: self._job.call("read_pieces", pieces=encode(batch))["data"], files, staging
            )
        for entry in files:
            offset = 0
            while True:
                data = self._job.call("read_file", name=entry.name, offset=offset)["data"]
                write_piece(staging / entry.name, entry, offset, data)
                offset += len(data)
                if not data:
                    break
        return set()

    def note_fetched(self, names: Sequence[str]) -> None:
        self._job.patience = 0  # The files are here, so a lost head is not worth waiting for.
        self._job.call("note_fetched", names=encode(names))

    def _find_on_release_0_1(self, paths: Sequence[str]) -> list[Entry]:
        """Upgrading a cluster may lose its files, so they must be within reach before that."""
        if self._shared_cwd:
            raise ClusterError(
                f"Job {self.id} wrote straight into {shown(self._shared_cwd)}, and a cluster of daskup "
                "0.1.0 cannot tell which files there are its own. Upgrade the cluster with `daskup up`."
            )
        reply = self._job.call("list_files", patterns=paths)
        unchanged = set(reply["unchanged"])
        names = {name for matches in reply["matches"].values() for name in matches or ()}
        roots = {root_of(path, name) or name for path in paths for name in names} - names
        empty = {Path(path).as_posix() for path, matches in reply["matches"].items() if matches == []}
        files = [Entry(name, FILE, origin=INPUT if name in unchanged else WRITTEN) for name in sorted(names)]
        return [*(Entry(root, FOLDER) for root in roots | (empty - {"."})), *files]


class StoreSource:
    """It answers as the head would. In a file's entry, `content` is the name of its copy."""

    def __init__(self, store: FileStore, job: KeptJob, has_ended: bool) -> None:
        self.id = job.id
        self._store = store
        self._job = job
        self._has_ended = has_ended
        self._entries = {each.name: each for each in job.entries()}
        self._names = sorted(self._entries)

    def find(self, paths: Sequence[str]) -> Found:
        sizes = self._job.file_sizes()
        for name in self._job.listing.missing if self._job.listing else ():
            # An earlier version must not pass for the result.
            sizes.pop(self._copy_of(name.removeprefix("files/")) if "/" in name else "", None)
        matches = {each.name: each for path in paths for each in self._matching(path)}
        found = Found([], self._has_ended)
        for entry in with_earlier_parts(sorted(matches.values()), paths):
            if entry.kind != FILE or entry.origin == EARLIER:
                found.entries.append(entry)
            elif entry.content in sizes:
                found.entries.append(entry._replace(size=sizes[entry.content]))
            else:
                (found.missing if entry.origin == WRITTEN else found.pruned).append(entry.name)
        return found

    def download(self, files: Sequence[Entry], staging: Path) -> set[str]:
        def read(batch: Sequence[Piece]) -> list[bytes | None]:
            parts = [
                (f"{self.id}/{each.content}", offset, length) for each, offset, length in batch if length
            ]
            contents = iter(self._store.read_many(parts))
            pieces = [(next(contents) if length else b"", length) for _, _, length in batch]
            return [data if len(data) == length else None for data, length in pieces]

        return download(read, files, staging)

    def note_fetched(self, names: Sequence[str]) -> None:
        self._store.write(f"{self.id}/{RECEIPT_FILE}", self._job.receipt.adding(names).to_json())

    def _matching(self, path: str) -> Iterator[Entry]:
        """Like `matching` on the head, where links lead. It follows them through the listing."""
        named = posixpath.normpath(path)
        if self._resolve(named) in self._entries:
            roots = {named}
        else:
            roots = {root for name in self._names if (root := root_of(path, name)) is not None}
        for root in roots:
            real = self._resolve(root)
            if root:
                yield (top := self._through_links(root, root))
                if top.kind != FOLDER:
                    continue
            prefix = real and f"{real}/"
            for index in range(bisect.bisect_left(self._names, prefix), len(self._names)):
                if not (name := self._names[index]).startswith(prefix):
                    break
                as_fetched = posixpath.join(root, name.removeprefix(prefix))
                entry = self._through_links(name, as_fetched)
                is_inside = f"{self._resolve(name)}/".startswith(prefix)
                if self._entries[name].kind == LINK and (is_inside or entry.kind != FILE):
                    entry = self._entries[name]._replace(name=as_fetched)
                yield entry

    def _through_links(self, name: str, as_fetched: str) -> Entry:
        """The entry that the name leads to, or the link itself if that leads nowhere."""
        entry = self._entries.get(self._resolve(name)) or self._entries[name]
        content = self._copy_of(entry.name) if entry.kind == FILE else entry.content
        return entry._replace(name=as_fetched, content=content)

    def _resolve(self, name: str) -> str:
        resolved, rest, links = "", name.split("/"), 0
        while rest and links < _MOST_LINKS_IN_A_ROW:
            step = posixpath.normpath(posixpath.join(resolved, rest.pop(0)))
            if (entry := self._entries.get(step)) and entry.kind == LINK:
                if posixpath.isabs(entry.content):
                    return entry.content
                rest, links = [*entry.content.split("/"), *rest], links + 1
            else:
                resolved = "" if step == "." else step
        return "/" if rest else resolved

    def _copy_of(self, name: str) -> str:
        return f"files/{name}" if self._job.is_in_heads_folder else copy_name(name)
