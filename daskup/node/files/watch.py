"""Tells at once what has changed in a folder, so that no task waits for a walk through it."""

import ctypes
import os
import struct
from contextlib import suppress
from pathlib import Path

# From Linux's inotify.h.
_IN_MODIFY, _IN_ATTRIB, _IN_CLOSE_WRITE, _IN_MOVED_FROM, _IN_MOVED_TO = 0x2, 0x4, 0x8, 0x40, 0x80
_IN_CREATE, _IN_DELETE, _IN_Q_OVERFLOW, _IN_ISDIR = 0x100, 0x200, 0x4000, 0x40000000
_REMOVALS = _IN_MOVED_FROM | _IN_DELETE
_CHANGES = _IN_MODIFY | _IN_ATTRIB | _IN_CLOSE_WRITE | _IN_MOVED_TO | _IN_CREATE | _REMOVALS
_EVENT = struct.Struct("iIII")


class FolderWatch:
    """It sees only what this machine does. Where it cannot watch, it says that the folder has changed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._libc = ctypes.CDLL(None)
        create = getattr(self._libc, "inotify_init1", None)
        self._events: int = create(os.O_NONBLOCK | os.O_CLOEXEC) if create else -1
        self._watched: dict[int, Path] = {}
        self._is_blind = self._events < 0 or not self._watch_all()

    def changes(self) -> set[str] | None:
        """None if nothing has changed since the last call. Else the names that were deleted or moved away."""
        masks, removed = 0, set()
        with suppress(OSError):
            while data := os.read(self._events, 2**16):
                while data:
                    watch, mask, _, length = _EVENT.unpack_from(data)
                    name, data = data[_EVENT.size : _EVENT.size + length], data[_EVENT.size + length :]
                    masks |= mask
                    if mask & _REMOVALS and watch in self._watched:
                        path = self._watched[watch] / os.fsdecode(name.rstrip(b"\0"))
                        removed.add(path.relative_to(self._folder).as_posix())
        if masks & (_IN_ISDIR | _IN_Q_OVERFLOW):
            self._is_blind = not self._watch_all()
        return removed if masks or self._is_blind else None

    def close(self) -> None:
        with suppress(OSError):
            os.close(self._events)
        self._events = -1

    def _watch_all(self) -> bool:
        folders = [self._folder]
        while folders:
            folder = folders.pop()
            # It is watched before it is listed, so that no new subfolder falls between the two.
            watch = self._libc.inotify_add_watch(self._events, os.fsencode(folder), _CHANGES)
            if watch < 0 and folder.exists():
                return False
            self._watched[watch] = folder
            with suppress(OSError), os.scandir(folder) as entries:
                folders += [Path(each) for each in entries if each.is_dir(follow_symlinks=False)]
        return True
