"""Copies a job's files here: first all into a hidden folder, and then to their places."""

import fcntl
import logging
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from daskup.client.fetch_destination import Destination
from daskup.client.fetch_history import fetch_history
from daskup.client.fetch_selection import Selection
from daskup.client.fetch_sources import FetchSource, Found
from daskup.client.file_names import listed, shown
from daskup.errors import ClusterError, UsageError
from daskup.node.files.entries import (
    CONTESTED,
    EARLIER,
    FILE,
    FOLDER,
    INPUT,
    LATER,
    STAGING_PREFIX,
    UNSURE,
    Entry,
    inside,
    root_of,
)

log = logging.getLogger(__name__)

# How often the files are listed again when a running job changes one under the fetch.
_ATTEMPTS = 4


class Fetched(list[Path]):
    """The files that a fetch brought. `set_aside` maps each file that had to make way to its new place."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        super().__init__(paths)
        self.set_aside: dict[Path, Path] = {}


def check_patterns(patterns: Sequence[str]) -> None:
    for pattern in patterns:
        try:
            inside(Path(), pattern or "/")
        except ValueError:
            raise UsageError(
                f"Cannot fetch {shown(pattern) or 'an empty path'}: name a path inside the script's folder."
            ) from None
        if any("**" in part and part != "**" for part in pattern.split("/")):
            raise UsageError(f"Cannot fetch {shown(pattern)}: `**` stands for folders, as in `out/**/*.csv`.")


def fetch_files(job: FetchSource, patterns: Sequence[str], into: Path, shared_cwd: str | None) -> Fetched:
    """With no patterns, all that the job wrote. `shared_cwd` is where it works, if in its caller's folder."""
    try:
        fetch = _Fetch(job, patterns, into, shared_cwd)
        selection = fetch.run()
    except OSError as error:
        raise UsageError(
            f"Cannot fetch into {shown(into)}: {error.strerror or error}"
            f"{f' ({shown(error.filename)})' if error.filename else ''}. Job {job.id} still has its files."
        ) from None
    found = fetch.found
    if found.has_ended and selection.written and not shared_cwd:
        try:
            job.note_fetched(sorted(selection.written))
        except ClusterError as error:
            log.warning("daskup: Could not record the fetch, so `down` will keep these files. %s", error)
    if gone := [name for name in found.pruned if patterns and not os.path.lexists(into / name)]:
        log.warning("daskup: The cluster no longer has %s, which the job was sent as input.", listed(gone))
    if others := [name for name in selection.unexplained if name not in selection.foreign]:
        log.warning("daskup: Job %s did not write %s, which it found there.", job.id, listed(others))
    problems = [f"has no file {listed(selection.absent)}"] if selection.absent else []
    problems += (
        [f"did not write {listed(selection.foreign)}: an earlier job did"] if selection.foreign else []
    )
    if found.missing:
        problems.append(f"wrote {listed(found.missing)}, but the copy to the store did not finish")
    if problems:
        rest = " The rest was fetched." if fetch.fetched else ""
        advice = "" if shared_cwd or found.missing else f" `daskup fetch {job.id}` takes all."
        raise ClusterError(f"Job {job.id} {', and '.join(problems)}.{rest}{advice}")
    return fetch.fetched


class _Fetch:
    def __init__(self, job: FetchSource, paths: Sequence[str], into: Path, shared_cwd: str | None) -> None:
        self.fetched = Fetched()
        self.found = Found([], has_ended=False)
        self._job = job
        self._paths = paths
        self._into = into
        self._folder = into.resolve()
        self._shared_cwd = Path(shared_cwd).resolve() if shared_cwd else None

    def run(self) -> Selection:
        selection = self._select()
        if not (selection.names or self._folder.exists()):
            return selection
        if self._folder == self._shared_cwd:
            if self.found.has_ended:  # Nothing is moved from under a running job.
                with self._destination() as destination:
                    destination.take_in_place(selection)
            self.fetched += [self._into / name for name in sorted(selection.written)]
            return selection
        with _staging_in(self._folder) as staging:
            staged: set[Entry] = set()
            for _ in range(_ATTEMPTS):
                with self._destination() as destination:
                    wanted = list(filter(destination.lacks, selection.files))
                for outdated in staged.difference(wanted):
                    (staging / outdated.name).unlink()
                files = [each for each in wanted if each.kind == FILE]
                changed = self._job.download([each for each in files if each not in staged], staging)
                if not changed:
                    self._place(selection, wanted, staging)
                    return selection
                staged = {each for each in files if each.name not in changed}
                selection = self._select()
        raise ClusterError(
            f"Job {self._job.id} keeps changing {listed(sorted(changed))}, so nothing was fetched. "
            "Name other files, or wait for its end."
        )

    def _select(self) -> Selection:
        self.found = self._job.find(list(self._paths or ["."]))
        listing = self.found.entries
        for entry in listing:
            try:
                inside(self._folder, entry.name)
            except ValueError as error:
                raise ClusterError(f"The cluster named a file that cannot be taken: {error}.") from None
        if self._shared_cwd:
            listing = self._settle_origins(listing, self._shared_cwd)
        # A pattern may also match through a link, and the link then gives way to its folder.
        parents = {entry.name.rpartition("/")[0] for entry in listing}
        listing = [each._replace(kind=FOLDER) if each.name in parents else each for each in listing]
        return Selection(self._paths, listing, [*self.found.pruned, *self.found.missing])

    def _settle_origins(self, listing: list[Entry], cwd: Path) -> list[Entry]:
        """Refuses what may not be the job's, in a folder that it shared with others."""

        def is_named(entry: Entry) -> bool:
            return any(root_of(path, entry.name) for path in self._paths)

        def is_doubtful(entry: Entry) -> bool:
            # With `.` in that same folder nothing is copied, and the user's other work is not in question.
            is_in_question = is_named(entry) or cwd != self._folder
            return entry.origin == CONTESTED or (entry.origin == LATER and is_in_question)

        if doubtful := [each.name for each in listing if is_doubtful(each)]:
            raise ClusterError(
                f"Job {self._job.id} ran in {shown(cwd)}, where another job or a later edit may have changed "
                f"{listed(doubtful)}. Nothing was fetched. With --folder, each job keeps its own files."
            )
        with fetch_history() as history:
            # The head forgets its jobs when the stack is destroyed, and this machine does not.
            results = {
                name
                for name, each in history.below(cwd).items()
                if each.is_result and each.job != self._job.id
            }

        def origin(entry: Entry) -> str:
            if entry.origin in (INPUT, UNSURE) and entry.name in results:
                return EARLIER
            # `.` also stands for the user's own work.
            return INPUT if entry.origin == UNSURE and not is_named(entry) else entry.origin

        return [each._replace(origin=origin(each)) for each in listing]

    def _place(self, selection: Selection, entries: Sequence[Entry], staging: Path) -> None:
        with self._destination() as destination:
            # An input that the user has edited during the download stays too.
            entries = list(filter(destination.lacks, entries))
            destination.take(selection, entries, staging)
        self.fetched += [self._into / entry.name for entry in entries]

    @contextmanager
    def _destination(self) -> Iterator[Destination]:
        """Says what was set aside, also after an error."""
        with fetch_history() as history:
            history.forget_some_deleted()
            destination = Destination(self._folder, self._job.id, history)
            try:
                yield destination
            finally:
                if destination.aside_folder:
                    where = self._into / destination.aside_folder.relative_to(self._folder)
                    names = sorted(destination.set_aside)
                    self.fetched.set_aside = {self._into / name: where / name for name in names}
                    log.warning("daskup: Set aside %s in %s.", listed(names), shown(where))


@contextmanager
def _staging_in(folder: Path) -> Iterator[Path]:
    """A hidden folder for the download. Those that killed fetches left behind are removed."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with fetch_history():  # So that no other fetch finds this one's folder before it is locked.
            for other in folder.glob(f"{STAGING_PREFIX}*/lock"):
                with suppress(OSError), other.open("r+") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(other.parent)
            staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=folder))
            stack.callback(shutil.rmtree, staging, ignore_errors=True)
            lock = stack.enter_context((staging / "lock").open("w"))
            with suppress(OSError):  # Some shared disks have no locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield staging / "files"
