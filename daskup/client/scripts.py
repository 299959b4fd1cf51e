"""`daskup.run`, `submit`, `job` and `jobs`."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Unpack

from daskup.client.fetch import Fetched, check_patterns, fetch_files
from daskup.client.fetch_sources import HeadSource
from daskup.client.gateway_clusters import running_cluster
from daskup.client.job import PATIENCE_SECONDS, HeadJob, Sink, status_of
from daskup.client.job_bundle import JobBundle, as_strings
from daskup.client.job_index import Listed, find_job, kept_files, list_jobs, replay_kept
from daskup.client.job_options import JobOptions, StrPath
from daskup.client.locate import Outputs, find_connection
from daskup.client.receipt import RECEIPT
from daskup.client.session import Session, StoppedError
from daskup.client.submitting import run_and_fetch, stack_for, start_detached
from daskup.client.transcript import Transcript
from daskup.errors import ClusterError, UsageError
from daskup.node.files.job_folder import SCRIPT, STREAMS
from daskup.node.jobs.options import TIMEOUT
from daskup.record import Connection


@dataclass(frozen=True)
class RunResult:
    """As in `subprocess`, a negative return code is the signal that ended the script."""

    returncode: int
    stdout: str
    stderr: str
    # The names in `folder` that were not sent, each with its reason.
    held_back: dict[str, str] = field(default_factory=dict, compare=False)
    # The files that made way for those of `fetch`, each with its new place.
    set_aside: dict[Path, Path] = field(default_factory=dict, compare=False)


class Job:
    """A script on the head, which runs whether or not anyone follows it. Commands take its `id`."""

    def __init__(self, connection: Connection, job_id: str) -> None:
        self.id = job_id
        # As in `RunResult`. Only the job that `submit` returns knows them.
        self.held_back: dict[str, str] = {}
        self._connection = connection

    def __repr__(self) -> str:
        return f"<daskup.Job {self.id} on stack {self._connection.stack}>"

    @property
    def state(self) -> str:
        """queued, running, done, failed, cancelled, interrupted (by a stop), or unknown (no answer)."""
        with Session(self._connection) as session:
            return find_job(session, self.id).state

    def wait(self, *, echo: bool = True, timeout: float | None = None) -> RunResult:
        """Follow it to its end, with all its output. Ctrl-C and `timeout` leave it running."""
        with Session(self._connection) as session:
            return _collected(lambda sink: attach(session, find_job(session, self.id), sink, timeout), echo)

    def cancel(self) -> None:
        """Interrupt its script, and kill it if it lingers."""
        with Session(self._connection) as session:
            cancel(session, find_job(session, self.id))

    def fetch(self, *paths: StrPath, into: StrPath | None = None) -> Fetched:
        """Copy files here, by default into the current folder. With no paths: all it wrote, into ./ID."""
        with Session(self._connection) as session:
            return fetch(session, find_job(session, self.id), [os.fspath(each) for each in paths], into)


def run(
    script: StrPath | None = None,
    args: Sequence[StrPath] = (),
    stack: str | None = None,
    *,
    outputs: Outputs | None = None,
    folder: StrPath | None = None,
    fetch: Sequence[StrPath] = (),
    echo: bool = True,
    **options: Unpack[JobOptions],
) -> RunResult:
    """Run a Python script on the cluster's head, with a scheduler and workers of its own.

    A plain `distributed.Client()` in it reaches them, or with `shared` the standing ones. The caller needs no
    GPU and no matching versions. `folder` is sent along, and script and tasks work in it. After a success,
    the files in `fetch` are copied into the current folder. With `echo`, output is also printed as it comes.
    Ctrl-C ends the script, and so does `timeout`, which raises TimeoutError.

    The other keywords are the options of `daskup run`: `module` (-m), `name`, `env`, `env_file`, `secrets`,
    `packages` (--with), `requirements`, `retries`, `max_cost`, `workers`, `up` and `stop_after`.

    Its result's `held_back` maps each name that was not sent to the reason, and `set_aside` maps the old
    paths of files that made way to their new ones. The script gets no input.
    """
    patterns = as_strings(fetch, '`fetch` must be a list of paths, such as ["result.parquet"].')
    bundle = JobBundle(script, args, folder, patterns, options)

    def follow(sink: Sink) -> int:
        with stack_for(bundle, stack, outputs, is_detached=False) as connection:
            ended = run_and_fetch(connection, bundle, sink)
        if ended.record and ended.record.limit == TIMEOUT:
            raise TimeoutError(f"the script did not finish in {bundle.limits.timeout:g} s")
        return status_of(ended.id, ended.returncode)

    return replace(_collected(follow, echo), held_back=bundle.held_back, set_aside=bundle.fetched.set_aside)


def submit(
    script: StrPath | None = None,
    args: Sequence[StrPath] = (),
    stack: str | None = None,
    *,
    outputs: Outputs | None = None,
    folder: StrPath | None = None,
    **options: Unpack[JobOptions],
) -> Job:
    """Start a script as `run` does, and return at once. The cluster keeps its limits."""
    bundle = JobBundle(script, args, folder, (), options)
    with stack_for(bundle, stack, outputs, is_detached=True) as connection:
        submitted = Job(*start_detached(connection, bundle))
    submitted.held_back = bundle.held_back
    return submitted


def job(job_id: str | None = None, stack: str | None = None, *, outputs: Outputs | None = None) -> Job:
    """A job by its name or any part of its id that no other has, or the newest."""
    with Session(running_cluster(find_connection(stack, outputs))) as session:
        return Job(session.connection, find_job(session, job_id).record.id)


def jobs(stack: str | None = None, *, outputs: Outputs | None = None, limit: int = 20) -> list[Job]:
    """List the stack's jobs, the newest first."""
    with Session(running_cluster(find_connection(stack, outputs))) as session:
        return [Job(session.connection, each.record.id) for each in list_jobs(session, limit)]


def attach(session: Session, listed: Listed, sink: Sink, timeout: float | None = None) -> int:
    if listed.record.kind != SCRIPT:
        raise UsageError(f"Job {listed.record.id} {listed.title} sends its output only to its caller.")
    if not listed.is_on_head:
        return replay_kept(session, listed, sink)
    head_job = HeadJob(session, sink, listed.record.id, PATIENCE_SECONDS)
    try:
        return head_job.follow(timeout)
    except StoppedError:
        # A replay would repeat what was shown, and of a running job the stop is the news.
        if listed.is_active or any(head_job.offsets[each] for each in STREAMS):
            raise
        return replay_kept(session, find_job(session, head_job.id), sink)


def cancel(session: Session, listed: Listed) -> None:
    if listed.is_active or listed.state == "unknown":
        HeadJob(session, _discard, listed.record.id).cancel()


def fetch(session: Session, listed: Listed, patterns: Sequence[str], into: StrPath | None) -> Fetched:
    check_patterns(patterns)
    record = listed.record
    if record.cwd and not (patterns and listed.is_on_head):
        advice = "To copy files, name them." if listed.is_on_head else "Its files are there."
        raise UsageError(f"Job {record.id} wrote straight into {record.cwd}. {advice}")
    if record.is_pruned:
        raise ClusterError(f"The files of job {record.id} were fetched, and later removed to make room.")
    folder = Path(into or ("." if patterns else record.id)).expanduser()
    if not listed.is_on_head:
        return fetch_files(kept_files(session, listed), patterns, folder, None)
    source = HeadSource(HeadJob(session, _discard, record.id, PATIENCE_SECONDS), record.cwd)
    try:
        return fetch_files(source, patterns, folder, record.cwd)
    except StoppedError:  # A head that is stopping still lists its jobs.
        return fetch(session, replace(find_job(session, record.id), is_on_head=False), patterns, into)


def _collected(follow: Callable[[Sink], int], echo: bool) -> RunResult:
    transcripts = {stream: Transcript(stream, echo) for stream in STREAMS}

    def take(stream: str, data: bytes) -> None:
        if stream != RECEIPT:
            transcripts[stream].add(data)
        elif echo:
            print(data.decode(), end="", file=sys.stderr)

    returncode = follow(take)
    stdout, stderr = (each.finish() for each in transcripts.values())
    return RunResult(returncode, stdout, stderr)


def _discard(_stream: str, _data: bytes) -> None:
    return None
