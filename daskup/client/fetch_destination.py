"""Puts downloaded files in their places, and clears away what would mix with them."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from daskup.client.code_folder import FOLDER_MARKERS, is_tool_folder
from daskup.client.fetch_history import FetchHistory
from daskup.client.fetch_selection import Selection
from daskup.node.files.entries import FILE, LINK, SET_ASIDE_FOLDER, WRITTEN, Entry, parents_of


class Destination:
    def __init__(self, folder: Path, job: str, history: FetchHistory) -> None:
        # Each name that had to make way, with where the file is now.
        self.set_aside: dict[str, Path] = {}
        self.aside_folder: Path | None = None
        self._folder = folder
        self._job = job
        self._history = history

    def lacks(self, entry: Entry) -> bool:
        """What was only sent along must not undo later edits here."""
        path = self._folder / entry.name
        if entry.origin == WRITTEN or not (path.is_symlink() or path.is_file()):
            return True
        # It may also be there only through a link that an earlier fetch brought, and that is about to go.
        return any(
            self._is_replaceable(self._folder / name) for name in (entry.name, *parents_of(entry.name))
        )

    def take(self, selection: Selection, entries: Sequence[Entry], staging: Path) -> None:
        """All that goes is cleared before anything arrives, so even a fetch that is killed leaves no mix."""
        for name in self._left_by_other_runs(selection):
            self._move_aside_with_folder(name, selection)
        for name in sorted(selection.folders):
            self._make_folder(name)
        for root in sorted(selection.whole_folders):
            self._clear_strangers(root, selection)
        already_here = {entry.name for entry in entries if self._make_way(entry, staging / entry.name)}
        for entry in entries:
            path = self._folder / entry.name
            if os.path.lexists(path):  # On macOS, a link whose name differs only in case.
                self._move_aside(entry.name)
            if entry.kind == LINK:
                path.symlink_to(entry.content)
            else:
                shutil.move(staging / entry.name, path)
            depth, is_copy = selection.depth_of(entry.name), entry.name not in already_here
            self._history.add(path, self._job, depth, entry.origin == WRITTEN, is_copy)

    def take_in_place(self, selection: Selection) -> None:
        """For a job that wrote straight into this folder, where only what earlier runs left has to go.

        What `.` alone picks is left as it is, since the user may have edited it while some job ran.
        """
        in_folders = (name for name in selection.earlier if selection.whole_folders & {*parents_of(name)})
        for name in {*in_folders, *filter(selection.is_named, self._left_by_other_runs(selection))}:
            self._move_aside_with_folder(name, selection)
        for name in filter(selection.is_named, selection.written):
            depth = selection.depth_of(name)
            self._history.add(self._folder / name, self._job, depth, is_result=True, is_copy=False)

    def _left_by_other_runs(self, selection: Selection) -> Iterator[str]:
        """For `.` and wildcards, which pick files from among the user's own.

        An earlier result goes if this job wrote in the same folder, or replaces another file of its run.
        """
        if not selection.is_loose:
            return
        known = self._history.below(self._folder)
        replaced = {self._job, *(known[name].job for name in selection.written if name in known)}
        for name, brought in known.items():
            is_stale = brought.is_result and name not in selection.names and selection.picks_loosely(name)
            is_mixed = brought.job in replaced or name.partition("/")[0] in selection.written_in
            path = self._folder / name
            if is_stale and is_mixed and (path.is_file() or path.is_symlink()):
                yield name

    def _clear_strangers(self, parent: str, selection: Selection) -> None:
        """Clears from a folder all that the job's folder of that name does not have."""
        for path in list((self._folder / parent).iterdir()):
            name = f"{parent}/{path.name}"
            if name in selection.folders and path.is_dir():
                self._clear_strangers(name, selection)
            elif path.name in FOLDER_MARKERS or is_tool_folder(path):
                continue
            elif path.is_dir() and not path.is_symlink():
                self._clear_strangers(name, selection)
                with suppress(OSError):
                    path.rmdir()
            elif name not in selection.names:
                self._move_aside(name)

    def _make_folder(self, name: str) -> None:
        path = self._folder / name
        if not (path.is_dir() and not path.is_symlink()) and self._is_replaceable(path):
            self._delete(path)
        elif os.path.lexists(path) and not path.is_dir():  # The user's link to a folder stays.
            self._move_aside(name)
        path.mkdir(exist_ok=True)

    def _make_way(self, entry: Entry, staged: Path) -> bool:
        """Returns whether the user had the very same file, which then stays theirs."""
        path = self._folder / entry.name
        if not os.path.lexists(path):
            return False
        if self._is_replaceable(path):
            self._delete(path)
            return False
        if path.is_symlink():
            is_same = entry.kind == LINK and path.readlink() == Path(entry.content)
        else:
            is_same = entry.kind == FILE and path.is_file() and filecmp.cmp(path, staged, shallow=False)
        if is_same:
            self._delete(path)
        else:
            self._move_aside(entry.name)
        return is_same

    def _is_replaceable(self, path: Path) -> bool:
        """Whether an earlier fetch copied it here, and it is still as it came."""
        brought = self._history.get(path)
        return bool(
            brought and brought.is_copy and os.path.lexists(path) and brought.is_unedited(path.lstat())
        )

    def _delete(self, path: Path) -> None:
        path.unlink()
        self._history.forget(path)

    def _move_aside_with_folder(self, name: str, selection: Selection) -> None:
        """Also removes the folders that this leaves empty, unless the job has them."""
        self._move_aside(name)
        with suppress(OSError):
            for parent in takewhile(lambda each: each not in selection.whole_folders, parents_of(name)):
                (self._folder / parent).rmdir()

    def _move_aside(self, name: str) -> None:
        if self.aside_folder is None:
            (parent := self._folder / SET_ASIDE_FOLDER).mkdir(exist_ok=True)
            # What git ignored in its old place must not be committed from here.
            (parent / ".gitignore").write_text("*\n")
            self.aside_folder = Path(tempfile.mkdtemp(prefix=f"{self._job}.", dir=parent))
        place = self.aside_folder / name
        place.parent.mkdir(parents=True, exist_ok=True)
        self.set_aside[name] = Path(shutil.move(self._folder / name, place))
        self._history.forget(self._folder / name)
