"""Tells at once whether anything in a folder has changed, so that no task waits for a walk through it."""

import ctypes
import os
import struct
from contextlib import suppress
from pathlib import Path

# From Linux's inotify.h: IN_MODIFY, IN_ATTRIB, IN_CLOSE_WRITE, the two moves, IN_CREATE and IN_DELETE.
_CHANGES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200
# IN_ISDIR, and IN_Q_OVERFLOW.
_MAY_BE_NEW_FOLDER = 0x40000000 | 0x4000
_EVENT = struct.Struct("iIII")


class FolderWatch:
    """Where it cannot watch, it says that the folder has changed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._libc = ctypes.CDLL(None)
        create = getattr(self._libc, "inotify_init1", None)
        self._events: int = create(os.O_NONBLOCK | os.O_CLOEXEC) if create else -1
        self._is_blind = self._events < 0 or not self._watch_all()

    def has_changed(self) -> bool:
        """Since the last call."""
        if self._is_blind:
            return True
        masks = 0
        with suppress(BlockingIOError):
            while data := os.read(self._events, 2**16):
                offset = 0
                while offset < len(data):
                    _, mask, _, length = _EVENT.unpack_from(data, offset)
                    masks, offset = masks | mask, offset + _EVENT.size + length
        if masks & _MAY_BE_NEW_FOLDER:
            self._is_blind = not self._watch_all()
        return bool(masks)

    def _watch_all(self) -> bool:
        folders = [self._folder]
        while folders:
            folder = folders.pop()
            # It is watched before it is listed, so that no new subfolder falls between the two.
            if (
                self._libc.inotify_add_watch(self._events, os.fsencode(folder), _CHANGES) < 0
                and folder.exists()
            ):
                return False
            with suppress(OSError), os.scandir(folder) as entries:
                folders += [Path(each) for each in entries if each.is_dir(follow_symlinks=False)]
        return True
