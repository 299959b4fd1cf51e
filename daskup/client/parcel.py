"""What is sent to the head to run a script."""

import os
from collections.abc import Sequence
from pathlib import Path

from daskup.client.code_folder import MOST_BYTES, pack_folder
from daskup.client.job import PATIENCE_SECONDS, HeadJob, Sink
from daskup.client.session import Session
from daskup.errors import UsageError
from daskup.node.job_folder import ARCHIVE_NAME

StrPath = str | os.PathLike[str]
# Linux starts no program with an argument of 128 KiB.
_MOST_ARGUMENT_BYTES = 100_000


class Parcel:
    """A script with its arguments, and its folder if that is sent too."""

    def __init__(self, script: StrPath, args: Sequence[StrPath], folder: StrPath | None) -> None:
        self.arguments = as_strings(args, '`args` must be a list of strings, such as ["--rows", "10"].')
        if sum(len(os.fsencode(each)) + 1 for each in self.arguments) > _MOST_ARGUMENT_BYTES:
            raise UsageError(
                "The script's arguments are over 100 kB. Put them in a file, and send its folder."
            )
        self._has_folder = folder is not None
        path = Path(os.path.normpath(Path(script).expanduser().absolute()))
        try:
            with path.open("rb") as file:
                source = file.read(MOST_BYTES + 1)
        except OSError as error:
            raise UsageError(f"Cannot read the script {script}: {error.strerror}.") from None
        if len(source) > MOST_BYTES:
            raise UsageError(
                f"The script {script} is over {MOST_BYTES / 1e6:.0f} MB. Read data from a bucket."
            )
        if folder is None:
            self.script, self._files = path.name, {path.name: source}
            return
        root = Path(folder).expanduser().resolve()
        within = next((each for each in path.parents if each.resolve() == root), None)
        if within is None:
            raise UsageError(
                f"The script {script} is not inside the folder {folder}. Name one that holds it."
            )
        self.script = path.relative_to(within).as_posix()
        self._files = {ARCHIVE_NAME: pack_folder(root, root / self.script)}

    def send(self, session: Session, sink: Sink) -> tuple[HeadJob, str | None]:
        """Returns the job, not yet started, and the folder for it to work in."""
        session.call("status")  # A cluster that never answered is not waited for.
        head_job = HeadJob(session, sink, patience=PATIENCE_SECONDS)
        head_job.upload(self._files)
        return head_job, str(Path.cwd()) if session.target.shares_files and not self._has_folder else None


def as_strings(values: Sequence[StrPath], complaint: str) -> list[str]:
    if isinstance(values, str | os.PathLike) or not all(
        isinstance(each, str | os.PathLike) for each in values
    ):
        raise UsageError(complaint)
    return [os.fspath(each) for each in values]
