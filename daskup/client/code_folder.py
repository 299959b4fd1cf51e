"""Decides what of a folder goes to the head."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from daskup.client.fetch_history import fetch_history
from daskup.client.file_names import listed, shown
from daskup.client.ignore_rules import DASKUPIGNORE, GITIGNORE, Rules, asks_by_name, line_for
from daskup.client.secret_files import (
    MOST_SEARCHED_BYTES,
    asks_for_secrets,
    secret_by_content,
    secret_by_name,
)
from daskup.errors import UsageError
from daskup.home import home
from daskup.node.file_entries import (
    EARLIER,
    FILE,
    FOLDER,
    INPUT,
    LINK,
    Entry,
    describe,
    is_daskups_own,
    parents_of,
    portable_target,
    root_of,
)

MOST_BYTES = 10**9
# Of files that only `.gitignore` names, which the user may not have thought of.
MOST_IGNORED_BYTES = 50 * 10**6
MOST_FILES = 20_000
# Files that describe a folder, and are not data in it.
FOLDER_MARKERS = (GITIGNORE, DASKUPIGNORE, ".gitkeep")
_TOOL_FOLDERS = {".git", "__pycache__", ".ipynb_checkpoints", "node_modules"}
_TOOL_FOLDERS |= {f".{tool}_cache" for tool in ("mypy", "pytest", "ruff", "import_linter")}
_RESULTS = "results"


@dataclass(frozen=True)
class CodeFolder:
    path: Path
    entries: list[Entry]
    # The names that stay at home although no `.daskupignore` omits them, each with its reason.
    held_back: dict[str, str]

    def held_back_line(self) -> str:
        # Secrets and links come first, since a long list is cut short.
        names = sorted(self.held_back, key=lambda name: (self.held_back[name] == _RESULTS, name))
        reasons = listed([f"{name} ({self.held_back[name]})" for name in names], most=8)
        line = shown(line_for(names[0]))
        return f"Held back {reasons}. To send one, add a line like `!{line}` to {DASKUPIGNORE}."


def read_folder(folder: Path, script: str, fetch_paths: Sequence[str] = ()) -> CodeFolder:
    """The script always goes along. Limits are checked before any file is read."""
    try:
        return _Survey(folder, fetch_paths).run(script)
    except OSError as error:
        raise UsageError(
            f"Cannot read {shown(error.filename or folder)}: {error.strerror}. If the script does not need "
            f"it, name it in {DASKUPIGNORE}."
        ) from None


def is_tool_folder(path: Path) -> bool:
    """Git's own folder, a tool's cache, or an environment."""
    return (
        path.name in _TOOL_FOLDERS
        or is_daskups_own(path.name)
        or any(os.path.lexists(f"{path}/{sign}") for sign in ("pyvenv.cfg", "conda-meta"))
    )


@dataclass(frozen=True)
class _Place:
    """What holds for all that lies in one folder."""

    git: Rules
    own: Rules
    # The outermost name that only `.gitignore` names.
    ignored_as: str = ""
    # The innermost name that `.daskupignore` asks for by name.
    asked_as: str = ""
    # The real folders on the way here. Below a link that is followed, all links are.
    above: frozenset[Path] = frozenset()
    follows_links: bool = False


class _Survey:
    def __init__(self, folder: Path, fetch_paths: Sequence[str]) -> None:
        self._folder = folder
        self._fetch_paths = fetch_paths
        self._home = home().resolve()
        with fetch_history() as history:
            self._results = {name: each for name, each in history.below(folder).items() if each.is_result}
        self._entries: dict[str, Entry] = {}
        self._held_back: dict[str, str] = {}
        self._omitted: set[str] = set()
        self._links: list[tuple[str, _Place]] = []
        # The files that go along even if they hold a secret.
        self._demanded: set[str] = set()
        self._ignored_bytes: Counter[str] = Counter()

    def run(self, script: str) -> CodeFolder:
        folder = self._folder
        self._enter("", _Place(Rules.above(folder, GITIGNORE), Rules.above(folder, DASKUPIGNORE)))
        for name, place in self._links:
            target = Path(os.path.realpath(folder / name)).relative_to(folder).as_posix()
            # The link would lead nowhere, so what it leads to takes its place.
            if self._omitted.intersection([target, *parents_of(target)]) and (folder / name).exists():
                del self._entries[name]
                self._visit(name, replace(place, follows_links=True))
        self._add_script(script)
        self._check_sizes()
        entries = [self._with_digest(entry) for _, entry in sorted(self._entries.items())]
        return CodeFolder(folder, [entry for entry in entries if entry], self._held_back)

    def _enter(self, name: str, place: _Place) -> bool:
        """Returns whether the folder holds results and nothing else."""
        path = self._folder / name
        if (real := path.resolve()) in place.above:  # A link back up.
            return False
        inner = replace(
            place, git=place.git.entering(path), own=place.own.entering(path), above=place.above | {real}
        )
        with os.scandir(path) as scan:
            children = [f"{name}/{each.name}" if name else each.name for each in scan]
        return {self._visit(child, inner) for child in children} == {True}

    def _visit(self, name: str, place: _Place) -> bool:
        """Returns whether it is an earlier run's result."""
        path = self._folder / name
        is_folder = os.path.isdir(path)  # noqa: PTH112 (`Path.is_dir` raises for a link to a closed folder.)
        if path.name == ".git" or (is_folder and is_tool_folder(path)):
            return False
        line = place.own.deciding_line(path, is_folder)
        if line and not line.startswith("!"):
            self._omitted.add(name)
            if is_folder:  # Scripts expect their folder for results to be there.
                self._add(Entry(name, FOLDER, origin=EARLIER))
            return False
        if is_named := asks_by_name(line, path):
            place = replace(place, asked_as=name)
        if line:
            place = replace(place, ignored_as="")
        elif not place.ignored_as and not place.asked_as and place.git.ignore(path, is_folder):
            place = replace(place, ignored_as=name)

        facts = path.lstat()
        entry = describe(name, path, facts)
        if entry and entry.kind != FOLDER:
            if self._holds_back_as_result(name, place, facts):
                return True
            entry = entry._replace(origin=EARLIER if self._is_result(name, place) else INPUT)
        if entry and entry.kind == LINK:
            if not place.follows_links and (target := portable_target(self._folder, entry)):
                self._links.append((name, place))
                return self._add(entry._replace(content=target))
            if not (is_named or place.follows_links):
                self._held_back[name] = "link out of the folder"
                if is_folder and any(root_of(each, name) == name for each in self._fetch_paths):
                    self._add(Entry(name, FOLDER))
                return False
            place = replace(place, follows_links=True)
            entry = describe(name, path, path.stat()) if is_named or path.exists() else None
        if entry is None:
            return False
        if entry.kind == FOLDER:
            if not is_named and path.resolve() == self._home:
                self._held_back[name] = "daskup's keys and state"
                return False
            self._add(entry)
            return self._enter(name, place) and self._add(entry._replace(origin=EARLIER))
        if is_named or asks_for_secrets(line):
            self._demanded.add(name)
        elif secret := secret_by_name(path.resolve() if place.follows_links else path) or secret_by_name(
            path
        ):
            self._held_back[name] = secret
            return False
        if place.ignored_as:
            self._ignored_bytes[place.ignored_as] += entry.size
        return self._add(entry)

    def _is_result(self, name: str, place: _Place) -> bool:
        """A result that `.daskupignore` asks for is an input. Asking for a folder above it is not enough."""
        if not (brought := self._results.get(name)):
            return False
        return not place.asked_as or name.count("/") - place.asked_as.count("/") > brought.depth

    def _holds_back_as_result(self, name: str, place: _Place, facts: os.stat_result) -> bool:
        if name.rpartition("/")[2] in FOLDER_MARKERS:
            return False
        root = next(filter(None, (root_of(path, name) for path in self._fetch_paths)), None)
        is_result = self._is_result(name, place) and self._results[name].is_unedited(facts)
        # A single file cannot mix two runs, and the script may mean to update it.
        if root and (place.ignored_as or (is_result and root != name)):
            self._held_back[root] = _RESULTS
            return True
        if is_result and place.ignored_as:
            self._held_back[name.rsplit("/", self._results[name].depth)[0]] = _RESULTS
            return True
        return False

    def _add(self, entry: Entry) -> bool:
        self._entries[entry.name] = entry
        if len(self._entries) > MOST_FILES:
            self._check_sizes()
            counts = Counter(name.partition("/")[0] for name in self._entries if "/" in name)
            where = f" Most are in {shown(counts.most_common(1)[0][0])}." if counts else ""
            raise UsageError(
                f"The folder {shown(self._folder)} holds over {MOST_FILES:,} files.{where} Name a smaller "
                f"one, or list what the script does not need in a {DASKUPIGNORE} file."
            )
        return entry.origin == EARLIER

    def _add_script(self, script: str) -> None:
        real = (self._folder / script).resolve()
        is_inside = real.is_relative_to(self._folder)
        for name in {script, real.relative_to(self._folder).as_posix() if is_inside else script}:
            way = (self._entries.get(each) for each in (name, *parents_of(name)))
            entry = describe(name, real, real.stat())
            if entry and not any(each and each.kind == LINK for each in way):
                self._entries[name] = entry
                self._demanded.add(name)
                self._held_back.pop(name, None)

    def _check_sizes(self) -> None:
        if (ignored := self._ignored_bytes.total()) > MOST_IGNORED_BYTES:
            largest = self._ignored_bytes.most_common()
            line = shown(line_for(largest[0][0]))
            raise UsageError(
                f"Only {GITIGNORE} names {_with_sizes(largest, 8)}. The script may need such files, but "
                f"{ignored / 1e6:,.0f} MB is over the {MOST_IGNORED_BYTES / 1e6:g} MB that go unasked. "
                f"Add a line for each to {shown(self._folder / DASKUPIGNORE)}: `!{line}` sends it, and "
                f"`{line}` omits it."
            )
        sizes = Counter({name: entry.size for name, entry in self._entries.items()})
        if sizes.total() > MOST_BYTES:
            raise UsageError(
                f"The folder {shown(self._folder)} holds {sizes.total() / 1e6:,.0f} MB, and at most "
                f"{MOST_BYTES / 1e9:g} GB is sent. The largest: {_with_sizes(sizes.most_common(3), 3)}. "
                f"Name data in a {DASKUPIGNORE} file, and read it from a bucket."
            )

    def _with_digest(self, entry: Entry) -> Entry | None:
        """None if its content shows it to be a secret."""
        if entry.kind != FILE:
            return entry
        path, digest, size = self._folder / entry.name, hashlib.sha256(), 0
        with path.open("rb") as file:
            # Only as much as it had, since a log may grow meanwhile.
            while block := file.read(min(MOST_SEARCHED_BYTES, entry.size - size)):
                is_searched = not size and entry.name not in self._demanded
                if is_searched and (secret := secret_by_content(path, block)):
                    self._held_back[entry.name] = secret
                    return None
                digest.update(block)
                size += len(block)
        return entry._replace(size=size, content=digest.hexdigest())


def _with_sizes(sizes: Iterable[tuple[str, int]], most: int) -> str:
    return listed([f"{name} ({size / 1e6:,.0f} MB)" for name, size in sizes], most)
