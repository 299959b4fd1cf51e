"""Which jobs a cluster has run: by the scheduler's word, and by what the target kept of earlier starts."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from daskup.client.job import Sink, note_as_output, status_of
from daskup.client.session import Session
from daskup.errors import ClusterError, UsageError
from daskup.node.files.job_folder import CHUNK_BYTES, NOTEBOOK, RECORD_FILE, SCRIPT, STREAMS, JobRecord
from daskup.node.stored import from_stored


@dataclass(frozen=True)
class Listed:
    record: JobRecord
    # queued, running, done, failed, cancelled, interrupted (by a stop), or unknown (no scheduler answers)
    state: str
    # Whether the scheduler has it. If not, only its output may be left.
    is_on_head: bool
    # Of a queued job. It completes "It waits for ...".
    waits_for: str | None = None

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def title(self) -> str:
        record = self.record
        return (
            "(a notebook's cells)"
            if record.kind == NOTEBOOK
            else " ".join([record.script, *record.arguments])
        )


def jobs_on_head(session: Session, limit: int, containing: str = "") -> list[Listed]:
    reply = session.call("list_jobs", containing=containing, limit=limit)
    queued = reply.get("queued", {})

    def state_of(record: JobRecord) -> str:
        if record.id in queued:
            return "queued"
        return "running" if record.id in reply["running"] else _outcome(record, "interrupted")

    records = (
        from_stored(JobRecord, each | {"cwd": each["cwd"] and os.fsdecode(each["cwd"])})
        for each in reply["jobs"]
    )
    return [Listed(each, state_of(each), True, queued.get(each.id)) for each in records]


def list_jobs(session: Session, limit: int, containing: str = "") -> list[Listed]:
    """The newest first."""
    try:
        live = jobs_on_head(session, limit, containing)
    except ClusterError as unanswered:
        state = session.backend.head_state()
        unfinished = "interrupted" if state and state.ending else "unknown"
        try:
            return list(_kept(session, limit, containing, unfinished, set()))
        except ClusterError:
            raise unanswered from None
    kept: list[Listed] = []
    if len(live) < limit and not (containing and live):
        with suppress(ClusterError):  # A client that reaches the scheduler may have no other access.
            known = {each.record.id for each in live}
            kept = list(_kept(session, limit - len(live), containing, "interrupted", known))
    return sorted([*live, *kept], key=lambda each: -each.record.submitted_at)


def find_job(session: Session, part: str | None) -> Listed:
    """By any part of its id that no other has. With none, the newest script."""
    found = list_jobs(session, 20, part or "")
    if not part:
        found = [each for each in found if each.record.kind == SCRIPT][:1]
    if len(found) > 1:
        raise UsageError(f"{part!r} fits several jobs: {', '.join(each.record.id for each in found)}.")
    if not found:
        session.call("status")  # A stopped cluster is the better answer.
        raise UsageError(f"This cluster has no job{f' {part}' if part else 's'}. `daskup jobs` lists them.")
    return found[0]


def replay_kept(session: Session, job: Listed, sink: Sink) -> int:
    store = session.backend.files()
    sizes = store.sizes()
    for stream in STREAMS:
        name = f"{job.record.id}/{stream}"
        for offset in range(0, sizes.get(name, 0), 8 * CHUNK_BYTES):
            sink(stream, store.read(name, offset, 8 * CHUNK_BYTES))
    if job.record.note:
        sink("stderr", note_as_output(job.record.note))
    if job.state == "unknown":
        raise ClusterError(f"The scheduler does not answer, so job {job.record.id} may have written more.")
    return status_of(job.record.id, job.record.returncode)


def _kept(
    session: Session, limit: int, containing: str, unfinished: str, known: set[str]
) -> Iterator[Listed]:
    store = session.backend.files()
    sizes = store.sizes()
    ids = {name.partition("/")[0] for name in sizes if name.endswith(f"/{RECORD_FILE}")} - known
    records = []
    for job in sorted((each for each in ids if containing in each), reverse=True)[:limit]:
        name = f"{job}/{RECORD_FILE}"
        with suppress(KeyError, TypeError, ValueError):
            records.append(JobRecord.from_json(store.read(name, 0, sizes[name] + 1000)))
    for record in sorted(records, key=lambda each: -each.submitted_at):
        yield Listed(record, _outcome(record, unfinished), False)


def _outcome(record: JobRecord, unfinished: str) -> str:
    ended_on_request = "done" if record.kind == NOTEBOOK else "cancelled"
    return {None: unfinished, 0: "done"}.get(
        record.returncode, ended_on_request if record.cancelled else "failed"
    )
