"""Which entries of a job's folder a fetch stands for."""

from collections.abc import Sequence

from daskup.client.code_folder import FOLDER_MARKERS
from daskup.node.files.entries import EARLIER, FOLDER, INPUT, UNSURE, WRITTEN, Entry, parents_of, root_of


class Selection:
    def __init__(self, paths: Sequence[str], listing: Sequence[Entry], pruned: Sequence[str] = ()) -> None:
        """With no paths, it is all that the job wrote. `pruned` names files that the source lacks."""
        self._paths = paths or ["."]
        # Another job's results are never this one's, even if they lay in its folder.
        ours = [each for each in listing if (each.origin != EARLIER if paths else each.origin == WRITTEN)]
        ours = [each for each in ours if each.origin != UNSURE]
        self.files = [each for each in ours if each.kind != FOLDER]
        self.pruned = pruned if paths else ()
        self.earlier = {each.name for each in listing if each.origin == EARLIER and each.kind != FOLDER}
        self.written = {each.name for each in self.files if each.origin == WRITTEN}
        # The folders in which the job wrote, at any depth.
        self.written_in = {parent for name in self.written for parent in parents_of(name)}
        # The paths that match nothing, and those that match only what other jobs wrote.
        self.absent: list[str] = []
        self.foreign: list[str] = []
        # The folders that must end up exactly as the job has them.
        self.whole_folders: set[str] = set()
        # Whether some path picks files from among the user's own, as `.` and `*.csv` do.
        self.is_loose = False
        for path in self._paths:
            self._follow(path, listing, is_named=bool(paths))
        # What lies among the job's results, and may or may not be another run's.
        mixed = self.whole_folders & self.written_in
        self.unexplained = [
            each.name
            for each in listing
            if each.kind != FOLDER
            and each.name.rpartition("/")[2] not in FOLDER_MARKERS
            and (
                each.origin == UNSURE or (each.origin == INPUT and mixed.intersection(parents_of(each.name)))
            )
        ]
        self.names = {*(each.name for each in ours), *self.pruned, *self.whole_folders}
        self.folders = {each.name for each in ours if each.kind == FOLDER} | self.whole_folders
        self.folders |= {parent for name in self.names for parent in parents_of(name)}

    def picks_loosely(self, name: str) -> bool:
        is_picked = any(root_of(path, name) is not None for path in self._paths)
        return is_picked and self.whole_folders.isdisjoint(parents_of(name))

    def is_named(self, name: str) -> bool:
        """Whether some path other than `.` picks it."""
        return any(root_of(path, name) for path in self._paths)

    def depth_of(self, name: str) -> int:
        """How many levels the name lies below its root."""
        root = next(filter(None, (root_of(path, name) for path in self._paths)), "")
        return name.count("/") - root.count("/")

    def _follow(self, path: str, listing: Sequence[Entry], is_named: bool) -> None:
        matches = [(each, root) for each in listing if (root := root_of(path, each.name)) is not None]
        is_everything = set(path.split("/")) <= {"", ".", "**"}
        self.is_loose |= is_everything or any(sign in path for sign in "*?[")
        files = [(each, root) for each, root in matches if each.kind != FOLDER]
        foreign_roots = {root for each, root in files if each.origin in (EARLIER, UNSURE)}
        foreign_roots -= {root for each, root in files if each.origin == WRITTEN}
        self.whole_folders |= {
            root for each, root in matches if each.kind == FOLDER and each.name == root
        } - foreign_roots
        if is_named and not is_everything:
            if not matches and not any(root_of(path, name) is not None for name in self.pruned):
                self.absent.append(path)
            elif foreign_roots and not any(each.origin == WRITTEN for each, _ in files):
                self.foreign.append(path)
