"""A folder of a Cloud Storage bucket, as a FileStore."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import quote, urlencode

from daskup.backends.file_store import FileStore, Part
from daskup.backends.gke.google import PARALLEL_CALLS, GoogleService
from daskup.backends.kubernetes.api import ApiError


class BucketStore(FileStore):
    def __init__(self, url: str) -> None:
        """`url` is like gs://BUCKET or gs://BUCKET/FOLDER."""
        bucket, _, folder = url.removeprefix("gs://").partition("/")
        self._folder = f"{folder}/" if folder else ""
        self._bucket = f"storage/v1/b/{bucket}"
        self._storage = GoogleService("storage")

    def sizes(self, prefix: str = "") -> dict[str, int]:
        # A star matches no slash, so that pattern leaves out the files that jobs wrote.
        return self._list(prefix) if prefix else self._list("", matchGlob=f"{self._folder}*/*")

    def _list(self, prefix: str, **query: str) -> dict[str, int]:
        query |= {"prefix": self._folder + prefix, "fields": "items(name,size),nextPageToken"}
        sizes: dict[str, int] = {}
        with _ignoring(404):
            while True:
                page = json.loads(self._storage.call("GET", f"{self._bucket}/o?{urlencode(query)}"))
                for each in page.get("items", []):
                    sizes[each["name"].removeprefix(self._folder)] = int(each["size"])
                if "nextPageToken" not in page:
                    break
                query["pageToken"] = page["nextPageToken"]
        return sizes

    def read(self, name: str, offset: int, length: int) -> bytes:
        with _ignoring(416):  # The offset is at or past the end.
            if length:
                part = {"Range": f"bytes={offset}-{offset + length - 1}"}
                return self._storage.call("GET", f"{self._object(name)}?alt=media", headers=part)
        return b""

    def read_many(self, parts: Sequence[Part]) -> list[bytes]:
        with ThreadPoolExecutor(PARALLEL_CALLS) as calls:
            return list(calls.map(lambda part: self.read(*part), parts))

    def write(self, name: str, data: bytes) -> None:
        query = urlencode({"uploadType": "media", "name": self._folder + name})
        kind = {"Content-Type": "application/octet-stream"}
        self._storage.call("POST", f"upload/{self._bucket}/o?{query}", data, kind)

    def remove(self, prefix: str) -> None:
        with ThreadPoolExecutor(PARALLEL_CALLS) as calls:
            list(calls.map(self._delete, map(self._object, self._list(prefix))))

    def delete_bucket(self) -> None:
        """Google refuses unless it is empty. One that is gone already is no error."""
        self._delete(self._bucket)

    def _object(self, name: str) -> str:
        return f"{self._bucket}/o/{quote(self._folder + name, safe='')}"

    def _delete(self, path: str) -> None:
        with _ignoring(404):
            self._storage.call("DELETE", path)


@contextmanager
def _ignoring(status: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status != status:
            raise
