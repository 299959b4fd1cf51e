"""Serves the results volume on the pod's loopback, which clients reach through a port-forward.

    GET /NAME?offset=N&length=N   a part of a file        GET /?prefix=P      the sizes, as JSON
    PUT /NAME                     replaces a file         DELETE /?prefix=P   removes files

Tasks can write to the volume, so no link in it is ever followed.
"""

import hmac
import json
import math
import os
import secrets
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, unquote

_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# The file system's own folder, which may belong to root.
_NOT_OURS = "lost+found"


class Volume:
    """A FileStore. Each step of a path is opened from the one before, so a link cannot be slipped in."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def sizes(self, prefix: str) -> dict[str, int]:
        """With no prefix, it leaves out what lies below the jobs' own folders."""
        entries = self._walk(prefix, math.inf if prefix else 2)
        return {name: info.st_size for name, info, _ in entries if stat.S_ISREG(info.st_mode)}

    def read(self, name: str, offset: int, length: int) -> bytes:
        with self._parent_of(name) as (parent, leaf):
            descriptor = os.open(leaf, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        try:
            return os.pread(descriptor, max(0, min(length, os.fstat(descriptor).st_size - offset)), offset)
        finally:
            os.close(descriptor)

    def write(self, name: str, data: bytes) -> None:
        with self._parent_of(name, create=True) as (parent, leaf):
            temporary = f".{secrets.token_hex(8)}"
            descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o660, dir_fd=parent)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(data)
                os.replace(temporary, leaf, src_dir_fd=parent, dst_dir_fd=parent)
            except OSError:
                os.unlink(temporary, dir_fd=parent)
                raise

    def remove(self, prefix: str) -> None:
        for name, info, parent in self._walk(prefix, math.inf):
            with suppress(FileNotFoundError):
                remove = os.rmdir if stat.S_ISDIR(info.st_mode) else os.unlink
                remove(name.rstrip("/").rpartition("/")[2], dir_fd=parent)

    def _walk(self, prefix: str, depth: float) -> Iterator[tuple[str, os.stat_result, int]]:
        with _opened(self._root) as root:
            yield from _entries(root, "", prefix, depth)

    @contextmanager
    def _parent_of(self, name: str, create: bool = False) -> Iterator[tuple[int, str]]:
        *folders, leaf = parts = name.split("/")
        if {"", ".", ".."} & set(parts):
            raise ValueError(f"{name!r} is not a name in the store")
        current = os.open(self._root, _FOLDER_FLAGS)
        try:
            for folder in folders:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=current)
                previous, current = current, os.open(folder, _FOLDER_FLAGS, dir_fd=current)
                os.close(previous)
            yield current, leaf
        finally:
            os.close(current)


@contextmanager
def _opened(folder: Path | str, parent: int | None = None) -> Iterator[int]:
    descriptor = os.open(folder, _FOLDER_FLAGS, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _entries(folder: int, path: str, prefix: str, depth: float) -> Iterator[tuple[str, os.stat_result, int]]:
    """Give each entry's name, its details and its open folder. A folder comes after what it holds."""
    for leaf in os.listdir(folder):
        with suppress(FileNotFoundError):
            info = os.lstat(leaf, dir_fd=folder)
            name = path + leaf + "/" * stat.S_ISDIR(info.st_mode)
            if name == f"{_NOT_OURS}/":
                continue
            if depth > 1 and name.endswith("/") and (name.startswith(prefix) or prefix.startswith(name)):
                with _opened(leaf, folder) as inner:
                    yield from _entries(inner, name, prefix, depth - 1)
            if name.startswith(prefix):
                yield name, info, folder


class FileServer(ThreadingTCPServer):
    """It asks for a password, since every user of the client's machine can reach a port-forward."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, root: Path, port: int, password: str) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.volume = Volume(root)
        self.password = password
        self.used_at = time.monotonic()

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: FileServer

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_: object) -> None:
        """A line for each request would bury the cluster's own log."""

    def _answer(self) -> None:
        given = self.headers.get("Authorization", "")
        if not hmac.compare_digest(given.encode(), f"Bearer {self.server.password}".encode()):
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        self.server.used_at = time.monotonic()
        try:
            status, body = HTTPStatus.OK, self._perform()
        except FileNotFoundError:
            status, body = HTTPStatus.NOT_FOUND, b"there is no such file"
        except (KeyError, OSError, ValueError) as error:
            status, body = HTTPStatus.BAD_REQUEST, ascii(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_DELETE = do_GET = do_PUT = _answer

    def _perform(self) -> bytes:
        path, _, text = self.path.partition("?")
        name, volume = unquote(path[1:], errors="surrogateescape"), self.server.volume
        query = dict(parse_qsl(text, keep_blank_values=True, errors="surrogateescape"))
        if self.command == "PUT":
            volume.write(name, self.rfile.read(int(self.headers.get("Content-Length", 0))))
        elif self.command == "DELETE":
            volume.remove(query["prefix"])
        elif name:
            return volume.read(name, int(query["offset"]), int(query["length"]))
        else:
            return json.dumps(volume.sizes(query["prefix"])).encode()
        return b""
