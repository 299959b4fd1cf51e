"""Moves files' contents to and from the head in batches, so that neither latency nor size matters."""

import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from daskup.client.code_folder import CodeFolder
from daskup.client.file_names import listed, shown
from daskup.client.job import HeadJob
from daskup.errors import UsageError
from daskup.node.files.entries import FILE, Entry, encode

BATCH_BYTES = 2**22
_BATCH_PIECES = 2000
_SAMPLE_BYTES = 2**15
# A file, an offset and a length.
Piece = tuple[Entry, int, int]


def send_folder(job: HeadJob, folder: CodeFolder) -> None:
    """Sends only the contents that the head lacks."""
    by_digest = {entry.content: entry for entry in folder.entries if entry.kind == FILE}
    missing = [
        by_digest[each] for each in job.call("offer_folder", entries=encode(folder.entries))["missing"]
    ]
    with _progress("Sending", missing) as advance:
        for batch in _batches(missing):
            data = b"".join(_read(folder.path, *piece) for piece in batch)
            # Most large files are compressed already, and trying again would only slow them down.
            sample = data[:_SAMPLE_BYTES]
            is_compressed = len(zlib.compress(sample, 1)) < 0.7 * len(sample)
            reply = job.call(
                "send_contents",
                pieces=[(entry.content, entry.size, offset, length) for entry, offset, length in batch],
                data=zlib.compress(data, 1) if is_compressed else data,
                is_compressed=is_compressed,
            )
            if reply["wrong"]:
                raise _changed([by_digest[digest].name for digest in reply["wrong"]])
            advance(len(data))


def download(
    read: Callable[[Sequence[Piece]], Sequence[bytes | None]], files: Sequence[Entry], staging: Path
) -> set[str]:
    """Returns the names of the files that changed meanwhile, for which `read` gave None."""
    changed: set[str] = set()
    with _progress("Fetching", files) as advance:
        for batch in _batches(files, changed):
            for (entry, offset, length), data in zip(batch, read(batch), strict=True):
                path = staging / entry.name
                if data is None:
                    changed.add(entry.name)
                    path.unlink(missing_ok=True)
                else:
                    write_piece(path, entry, offset, data)
                    if offset + length == entry.size:
                        os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns))
                advance(length)
    return changed


def write_piece(path: Path, entry: Entry, offset: int, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = 0o777 if entry.is_executable else 0o666
    # With "x", two names that differ only in case cannot become one file on macOS.
    with open(path, "ab" if offset else "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)


def _batches(files: Iterable[Entry], given_up: Iterable[str] = ()) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    room = BATCH_BYTES
    for entry in files:
        for offset in range(0, entry.size or 1, BATCH_BYTES):
            length = min(BATCH_BYTES, entry.size - offset)
            if length > room or len(batch) == _BATCH_PIECES:
                yield batch
                batch, room = [], BATCH_BYTES
            if entry.name in given_up:
                break
            batch.append((entry, offset, length))
            room -= length
    if batch:
        yield batch


def _read(folder: Path, entry: Entry, offset: int, length: int) -> bytes:
    try:
        with (folder / entry.name).open("rb") as file:
            data = os.pread(file.fileno(), length, offset)
    except OSError as error:
        raise UsageError(f"Cannot read {shown(folder / entry.name)}: {error.strerror}.") from None
    if len(data) != length:
        raise _changed([entry.name])
    return data


def _changed(names: Sequence[str]) -> UsageError:
    return UsageError(
        f"{listed(names)} changed while the folder was being sent. Run the script again, or name in "
        ".daskupignore what it does not need."
    )


@contextmanager
def _progress(label: str, files: Sequence[Entry]) -> Iterator[Callable[[int], object]]:
    """Gives a function that takes a count of bytes. The bar is drawn only on a terminal."""
    total = sum(entry.size for entry in files)
    if not (total and sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    # Imported here, since it would slow the start of every command.
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

    columns = label, BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda count: bar.advance(task, count)
