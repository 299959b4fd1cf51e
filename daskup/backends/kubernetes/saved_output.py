"""Shows the scripts' output that release 0.1.0 left in an annotation, beside the jobs of today's store."""

from collections.abc import Mapping, Sequence

from daskup.backends.file_store import FileStore, MemoryStore, Part
from daskup.node.files.kept import RECEIPT_FILE, Receipt


class WithSavedOutput(FileStore):
    """The saved jobs cannot be changed. They count as fetched, since they go with their Deployment."""

    def __init__(self, store: FileStore, saved: Mapping[str, bytes]) -> None:
        self._store = store
        self._saved_jobs = {name.partition("/")[0] for name in saved}
        receipts = {f"{job}/{RECEIPT_FILE}": Receipt(output=True).to_json() for job in self._saved_jobs}
        self._saved = MemoryStore({**saved, **receipts})

    def sizes(self, prefix: str = "") -> dict[str, int]:
        return self._store_of(prefix).sizes(prefix) | self._saved.sizes(prefix)

    def read(self, name: str, offset: int, length: int) -> bytes:
        return self._store_of(name).read(name, offset, length)

    def read_many(self, parts: Sequence[Part]) -> list[bytes]:
        if any(self._store_of(name) is self._saved for name, _, _ in parts):
            return super().read_many(parts)
        return self._store.read_many(parts)

    def write(self, name: str, data: bytes) -> None:
        self._store_of(name).write(name, data)

    def remove(self, prefix: str) -> None:
        self._store_of(prefix).remove(prefix)

    def _store_of(self, name: str) -> FileStore:
        return self._saved if name.partition("/")[0] in self._saved_jobs else self._store
