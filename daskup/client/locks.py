"""Finds the locks and damaged files that a killed Pulumi leaves in a file backend."""

import json
import socket
from contextlib import suppress
from pathlib import Path

import psutil

from daskup.client.stack import Stack


def lock_files(stack: Stack) -> list[Path]:
    return _files(stack, "locks/organization/{project}/{stack}/*.json")


def live_holder(stack: Stack) -> int | None:
    """Return the id of a Pulumi process on this machine that holds the lock."""
    for file in lock_files(stack):
        with suppress(OSError, KeyError, ValueError, psutil.Error):
            lock = json.loads(file.read_bytes())
            process = psutil.Process(lock["pid"])
            is_pulumi = process.status() != psutil.STATUS_ZOMBIE and process.name().startswith("pulumi")
            if is_pulumi and lock["hostname"] == socket.gethostname():
                return process.pid
    return None


def torn_files(stack: Stack) -> list[Path]:
    """Pulumi cannot read a file whose attributes were cut short, and does not need them."""
    places = ("stacks/{project}/{stack}.json*", "locks/organization/{project}/{stack}/*")
    return [file for place in places for file in _files(stack, f"{place}.attrs") if not file.stat().st_size]


def _files(stack: Stack, pattern: str) -> list[Path]:
    url = stack.backend_url()
    if not (stack.project and url.startswith("file://")):
        return []
    folder = Path(url.removeprefix("file://").partition("?")[0]).expanduser() / ".pulumi"
    return list(folder.glob(pattern.format(project=stack.project.name, stack=stack.name.rpartition("/")[2])))
