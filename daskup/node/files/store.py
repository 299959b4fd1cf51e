"""The interface to the place where a cluster's jobs outlast its nodes."""

from collections.abc import Sequence
from typing import Protocol

# A file's name, an offset and a length.
Part = tuple[str, int, int]


class FileStore(Protocol):
    """Names have slashes, as in `ID/stdout`. Every method waits until it is done.

    A prefix is empty, or is a folder's name with its final slash. A backend's store raises ClusterError if it
    cannot be reached, and a node's raises OSError.
    """

    def sizes(self, prefix: str = "") -> dict[str, int]:
        """The size of each file under the prefix, by its whole name. It is empty if the store is gone.

        With no prefix it may leave out what lies in `ID/files/`, since that can be very many files.
        """

    def read(self, name: str, offset: int, length: int) -> bytes:
        """Fewer bytes come where the file ends sooner. It raises if the file is gone."""

    def read_many(self, parts: Sequence[Part]) -> list[bytes]:
        """Like `read` for each part. A store with slow requests does it in fewer of them."""
        return [self.read(*part) for part in parts]

    def write(self, name: str, data: bytes) -> None:
        """Replace a small file in one step."""

    def remove(self, prefix: str) -> None:
        """Delete all under the prefix. It is no error if nothing is there."""
