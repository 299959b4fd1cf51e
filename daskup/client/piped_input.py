"""Sends this process's standard input to a job's script."""

import os
import selectors
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress

from daskup.client.job import HeadJob
from daskup.errors import ClusterError, UsageError
from daskup.node.files.job_folder import CHUNK_BYTES
from daskup.node.jobs.piped_input import LOST_INPUT, MOST_INPUT_BYTES, NO_INPUT, PIPED_INPUT

# CI and ssh leave a pipe open that never brings anything, and `--detach` must not wait for that.
_FIRST_BYTE_SECONDS = 1
_WAIT_SECONDS = 5


def kind_of_input(is_detached: bool) -> str:
    """A terminal and /dev/null count as no input."""
    try:
        facts = os.fstat(sys.stdin.fileno())
    except (AttributeError, OSError, ValueError):
        return NO_INPUT
    if stat.S_ISREG(facts.st_mode):
        if facts.st_size > MOST_INPUT_BYTES:
            raise UsageError(f"The input is over {MOST_INPUT_BYTES / 1e9:g} GB. Read it from a bucket.")
        return PIPED_INPUT
    if not (stat.S_ISFIFO(facts.st_mode) or stat.S_ISSOCK(facts.st_mode)):
        return NO_INPUT
    with selectors.DefaultSelector() as selector:
        selector.register(sys.stdin, selectors.EVENT_READ)
        return LOST_INPUT if is_detached and not selector.select(_FIRST_BYTE_SECONDS) else PIPED_INPUT


def send_all_input(job: HeadJob) -> None:
    """Return once all input is stored on the head. A job that cannot get all of it is cancelled."""
    try:
        _send(job, wait=None)
    except BaseException:
        with suppress(ClusterError):
            job.cancel()
        raise


def stream_input(job: HeadJob) -> None:
    """Returns at once. A thread with a connection of its own sends the input as the script reads it."""

    def send() -> None:
        with suppress(ClusterError, OSError), job.on_own_connection() as same_job:
            _send(same_job, _WAIT_SECONDS)

    threading.Thread(target=send, daemon=True).start()


def _send(job: HeadJob, wait: float | None) -> None:
    offset = 0
    for data in _chunks(wait):
        if wait is None and offset + len(data or b"") > MOST_INPUT_BYTES:
            raise UsageError(f"The input is over {MOST_INPUT_BYTES / 1e9:g} GB. Read it from a bucket.")
        while True:
            reply = job.call("send_input", offset=offset, data=data or b"", is_last=data == b"", wait=wait)
            if not reply["is_wanted"]:
                return
            if reply["is_taken"]:
                break
        offset += len(data or b"")


def _chunks(wait: float | None) -> Iterator[bytes | None]:
    """Yield chunks, and an empty one at the end. None marks an idle wait, so the caller can tell the head."""
    source = sys.stdin.fileno()
    if stat.S_ISREG(os.fstat(source).st_mode):
        # This leaves the file's position alone, which a shell's `while read` loop shares.
        position = os.lseek(source, 0, os.SEEK_CUR)
        while data := os.pread(source, CHUNK_BYTES, position):
            position += len(data)
            yield data
    else:
        with selectors.DefaultSelector() as selector:
            selector.register(source, selectors.EVENT_READ)
            while (chunk := os.read(source, CHUNK_BYTES) if selector.select(wait) else None) != b"":
                yield chunk
    yield b""
