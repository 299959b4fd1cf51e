"""What is sent to the head to run a script."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from daskup.client.code_folder import CodeFolder, read_folder
from daskup.client.fetch import Fetched, check_patterns, fetch_files
from daskup.client.fetch_sources import HeadSource
from daskup.client.file_names import shown
from daskup.client.job import PATIENCE_SECONDS, HeadJob, Sink
from daskup.client.session import Session
from daskup.client.transfer import send_folder
from daskup.errors import ClusterError, UsageError
from daskup.node.clocks import format_duration
from daskup.node.files.entries import encode
from daskup.node.files.job_folder import SCRIPT

log = logging.getLogger(__name__)

_LITTLE_LIFETIME_SECONDS = 30 * 60
StrPath = str | os.PathLike[str]
# Linux starts no program with an argument of 128 KiB.
_MOST_ARGUMENT_BYTES = 100_000
_MOST_SCRIPT_BYTES = 50 * 10**6


class JobBundle:
    """A script with its arguments, its folder if that is sent too, and the paths to fetch after it."""

    def __init__(
        self,
        script: StrPath,
        args: Sequence[StrPath],
        folder: StrPath | None,
        fetch_paths: Sequence[str] = (),
    ) -> None:
        check_patterns(fetch_paths)
        self.fetch_paths = fetch_paths
        self.fetched = Fetched()
        self.arguments = as_strings(args, '`args` must be a list of strings, such as ["--rows", "10"].')
        if sum(len(os.fsencode(each)) + 1 for each in self.arguments) > _MOST_ARGUMENT_BYTES:
            raise UsageError(
                "The script's arguments are over 100 kB. Put them in a file, and send its folder."
            )
        self._folder: CodeFolder | None = None
        self._cwd: str | None = None
        self._path = path = Path(os.path.normpath(Path(script).expanduser().absolute()))
        try:
            with path.open("rb") as file:
                self._source = file.read(_MOST_SCRIPT_BYTES + 1)
        except OSError as error:
            raise UsageError(f"Cannot read the script {shown(script)}: {error.strerror}.") from None
        if len(self._source) > _MOST_SCRIPT_BYTES:
            raise UsageError(
                f"The script {shown(script)} is over {_MOST_SCRIPT_BYTES / 1e6:.0f} MB. Read data from "
                "a file in its folder, or from a bucket."
            )
        if folder is None:
            self.script = os.fsencode(path.name).decode(errors="replace")
            return
        root = Path(folder).expanduser().resolve()
        within = next((each for each in path.parents if each.resolve() == root), None)
        if within is None:
            raise UsageError(
                f"The script {shown(script)} is not inside the folder {shown(folder)}. "
                "Name one that holds it."
            )
        self.script = path.relative_to(within).as_posix()
        self._folder = read_folder(root, self.script, fetch_paths)

    @property
    def held_back(self) -> dict[str, str]:
        """The names in the folder that stay at home, each with its reason."""
        return self._folder.held_back if self._folder else {}

    def send(self, session: Session, sink: Sink) -> HeadJob:
        """Returns the job, not yet started."""
        # A cluster that never answered is not waited for.
        status = session.call("status")
        if not status.get("isolates_jobs"):
            raise ClusterError(
                "An older daskup started this cluster. Upgrade it with "
                f"`daskup up --stack {session.connection.stack}`, which restarts it."
            )
        if (left := status.get("lifetime_seconds_left")) is not None and left < _LITTLE_LIFETIME_SECONDS:
            log.warning(
                "daskup: The cluster stops in %s (maxLifetime), and interrupts the script if it still runs.",
                format_duration(max(0, left)),
            )
        head_job = HeadJob(session, sink, patience=PATIENCE_SECONDS)
        if self._folder:
            if self._folder.held_back:
                log.warning("daskup: %s", self._folder.held_back_line())
            send_folder(head_job, self._folder)
            return head_job
        head_job.upload({self.script: self._source})
        self._cwd = str(Path.cwd()) if session.backend.shares_files else None
        if self._cwd and self.fetch_paths:  # They tell its files from those of other jobs in the same folder.
            head_job.call("note_fetch_paths", paths=encode(self.fetch_paths))
        return head_job

    def start(self, head_job: HeadJob, shared: bool, stdin: str) -> None:
        options = {"shared": shared, "origin": self._cwd and bytes(self._path), "stdin": stdin}
        head_job.start(self.script, self.arguments, self._cwd, SCRIPT, **options)

    def fetch(self, head_job: HeadJob, shared_cwd: str | None) -> None:
        self.fetched = fetch_files(HeadSource(head_job, shared_cwd), self.fetch_paths, Path(), shared_cwd)


def as_strings(values: Sequence[StrPath], complaint: str) -> list[str]:
    if isinstance(values, str | os.PathLike) or not all(
        isinstance(each, str | os.PathLike) for each in values
    ):
        raise UsageError(complaint)
    return [os.fspath(each) for each in values]
