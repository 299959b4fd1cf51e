"""Copies a job's files here, a piece at a time."""

from collections.abc import Sequence
from pathlib import Path

from daskup.client.job import HeadJob
from daskup.errors import ClusterError, UsageError
from daskup.node.job_folder import inside
from daskup.node.jobs import CHUNK_BYTES


def check_patterns(patterns: Sequence[str]) -> None:
    for pattern in patterns:
        try:
            inside(Path(), pattern or "/")
        except ValueError:
            raise UsageError(
                f"Cannot fetch {pattern or 'an empty path'}: name a path inside the script's folder."
            ) from None


def fetch_files(job: HeadJob, patterns: Sequence[str], into: Path, shared_cwd: str | None) -> list[Path]:
    """With no patterns, all that the job wrote. `shared_cwd` is where it works, if on this machine."""
    reply = job.call("list_files", patterns=list(patterns or ["."]))
    unchanged = set(reply["unchanged"])
    fetched = []
    for name in sorted({name for names in reply["matches"].values() for name in names or ()}):
        try:
            destination = inside(into, name)
        except ValueError as error:
            raise ClusterError(f"The cluster named a file that cannot be taken: {error}.") from None
        # What was only sent along must not undo later edits here.
        if name in unchanged and (not patterns or destination.exists()):
            continue
        if not (shared_cwd and destination.resolve() == Path(shared_cwd, name).resolve()):
            _copy(job, name, destination)
        fetched.append(destination)
    if missing := [pattern for pattern, names in reply["matches"].items() if names is None]:
        rest = " The rest was fetched." if fetched else ""
        raise ClusterError(
            f"Job {job.id} has no file {', '.join(missing)}.{rest} `daskup fetch {job.id}` takes all."
        )
    return fetched


def _copy(job: HeadJob, name: str, destination: Path) -> None:
    """A file that is there already is replaced only by a whole one."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.with_name(f".{job.id}.part")
    try:
        with partial.open("wb") as file:
            while file.write(job.call("read_file", name=name, offset=file.tell())["data"]) == CHUNK_BYTES:
                continue
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)
