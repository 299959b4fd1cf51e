"""A cluster's status and its jobs, as text and as the data of `--json`."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from pydantic.alias_generators import to_camel

from daskup.backends.kubernetes.in_use import InUse
from daskup.client.job_index import Listed
from daskup.client.status import Status, WorkerUsage
from daskup.node.clocks import format_duration
from daskup.node.files.job_folder import SCRIPT

_SHOWN_DEPARTURES = 5
_SIZE_FIELDS = ("wanted_workers", "floor_workers", "max_workers", "reason", "difference")


def job_as_data(job: Listed) -> dict[str, Any]:
    record = job.record
    return {
        "id": record.id,
        "name": record.name,
        "owner": record.owner,
        "kind": record.kind,
        "state": job.state,
        "waitsFor": job.waits_for,
        "script": record.script if record.kind == SCRIPT else None,
        "arguments": record.arguments if record.kind == SCRIPT else [],
        "startedAt": _iso(record.started_at),
        "endedAt": _iso(record.ended_at),
        "returncode": record.returncode,
        "limit": record.limit,
        "attempts": record.attempts,
        "seconds": _rounded(record.seconds, 1),
        "gpuSeconds": _rounded(record.gpu_seconds, 1),
        "peakGpuMemory": record.peak_gpu_memory,
        "cost": _rounded(record.cost, 4),
    }


def jobs_as_text(jobs: Sequence[Listed]) -> str:
    def row(job: Listed) -> list[str]:
        record = job.record
        until = time.time() if job.is_active else record.ended_at
        state = f"failed ({record.limit or record.returncode})" if job.state == "failed" else job.state
        took = format_duration(max(0, until - record.started_at)) if until else ""
        return [
            record.id,
            record.name or "",
            record.owner or "",
            state,
            _local(record.started_at),
            took,
            job.title,
        ]

    rows = [["JOB", "NAME", "OWNER", "STATE", "STARTED", "TIME", "SCRIPT"], *map(row, jobs)]
    table = _table([each if any(job.record.name for job in jobs) else [each[0], *each[2:]] for each in rows])
    waits = [f"Job {each.record.id} waits for {each.waits_for}." for each in reversed(jobs) if each.waits_for]
    return "\n".join([table, *waits]) if jobs else "No jobs."


def status_as_data(status: Status) -> dict[str, Any]:
    return {
        "stack": status.stack,
        "target": status.target,
        "state": status.state,
        "reason": status.reason,
        "cause": status.cause,
        "log": status.log,
        "problem": status.problem,
        "startedAt": _iso(status.started_at),
        "endedAt": _iso(status.ended_at),
        "expectedWorkers": status.expected_workers,
        "size": status.size and {to_camel(key): getattr(status.size, key) for key in _SIZE_FIELDS},
        "workers": list(map(_worker_as_data, status.workers)),
        "departures": [asdict(each) | {"at": _iso(each.at)} for each in status.departures],
        "scripts": [
            job_as_data(each)
            | {"workers": list(map(_worker_as_data, status.job_workers.get(each.record.id, [])))}
            for each in status.scripts
        ],
        "busy": status.is_busy,
        "idleSecondsLeft": _rounded(status.idle_seconds_left, None),
        "lifetimeSecondsLeft": _rounded(status.lifetime_seconds_left, None),
        "hourlyPrice": _rounded(status.hourly_price, 4),
        "costSoFar": _rounded(status.cost, 4),
        "stillBilling": status.still_billing or None,
        "inUse": status.in_use and list(map(_in_use_as_data, status.in_use)),
    }


def status_as_text(status: Status) -> str:
    has_ended = status.state in ("stopped", "failed")
    reason = status.reason and (f" because {status.reason}" if has_ended else f": {status.reason}")
    when = f" at {_local(status.ended_at)}" if status.ended_at else ""
    lines = [f"Stack {status.stack} ({status.target}): {status.state}{when}{reason or ''}"]
    lines += [f"  | {line}" for line in (status.log or "").splitlines()]
    lines += [status.problem] if status.problem else []
    parts = ["\n".join(lines), _table([list(fact) for fact in _facts(status, has_ended).items() if fact[1]])]
    if status.workers or status.job_workers:
        parts.append(_workers_as_text(status))
    if status.departures:
        rows = [
            [_worker_name(each.name, each.job), _local(each.at), each.reason]
            for each in status.departures[-_SHOWN_DEPARTURES:]
        ]
        parts.append(_table([["LEFT", "AT", "BECAUSE"], *rows]))
    if status.scripts:
        parts.append(jobs_as_text(status.scripts))
    if status.in_use is not None:
        parts.append(_in_use_as_text(status.in_use))
    if has_ended and status.expected_workers:
        parts.append(f"Start it again with `daskup up --stack {status.stack}` or `pulumi up`.")
    return "\n\n".join(filter(None, parts))


def _in_use_as_data(each: InUse) -> dict[str, Any]:
    return {to_camel(key): value for key, value in asdict(each).items()} | {
        "startedAt": _iso(each.started_at)
    }


def _in_use_as_text(in_use: Sequence[InUse]) -> str:
    header = ["USER", "KIND", "PODS", "GPUS", "STARTED", "NAME"]
    rows = [[e.user, e.kind, str(e.pods), str(e.gpus), _local(e.started_at), e.name] for e in in_use]
    return _table([header, *sorted(rows)]) if rows else "Nobody has a Gateway cluster or a notebook running."


def _facts(status: Status, has_ended: bool) -> dict[str, str]:
    if not (status.expected_workers or has_ended):
        return {"Standing cluster": "none", "Bills when idle": status.still_billing}
    facts = {"Started": _local(status.started_at)}
    if status.state == "starting" or (status.scheduler_answers and not has_ended):
        facts["Workers"] = f"{len(status.workers)} of {status.expected_workers}"
    if (size := status.size) and status.state == "running":
        wanted = f"{len(status.workers)} of {size.wanted_workers}"
        facts["Workers"] = f"{wanted} that are wanted {size.reason}" if size.reason else wanted
        facts["Resizing"] = size.difference
        if size.max_workers > size.configured_workers:
            facts["Scales"] = f"from {size.floor_workers} to {size.max_workers} workers"
    if (idle := status.idle_seconds_left) is not None:
        facts["Idle stop"] = (
            f"{format_duration(idle)} after the work ends"
            if status.is_busy
            else f"in {format_duration(idle)}"
        )
    elif status.state == "running" and status.scheduler_answers:
        facts["Idle stop"] = "never"
    if status.lifetime_seconds_left is not None:
        facts["Lifetime"] = f"ends in {format_duration(status.lifetime_seconds_left)}"
    elif status.state == "running":
        facts["Lifetime"] = "unlimited" if status.started_at else ""
    if status.cost is not None:
        facts["Cost"] = (
            f"about ${status.cost:.2f} for this start, at ${status.hourly_price:.2f} an hour on demand"
        )
    facts["Still billing" if has_ended else "Bills once stopped"] = status.still_billing or "nothing"
    return facts


def _worker_as_data(worker: WorkerUsage) -> dict[str, Any]:
    return {to_camel(key): value for key, value in asdict(worker).items()}


def _workers_as_text(status: Status) -> str:
    rows = [
        [
            _worker_name(each.name, job),
            str(each.tasks),
            _share(each.memory_used, each.memory_limit),
            _share(each.gpu_memory_used, each.gpu_memory_total),
        ]
        for job, workers in [(None, status.workers), *status.job_workers.items()]
        for each in workers
    ]
    header = ["WORKER", "TASKS", "MEMORY", *(["GPU MEMORY"] if any(row[-1] for row in rows) else [])]
    return _table([header, *(row[: len(header)] for row in rows)])


def _worker_name(name: str, job: str | None) -> str:
    return f"{name} of job {job}" if job else name


def _share(used: int | None, total: int | None) -> str:
    return "" if used is None else f"{used / 2**30:.1f}{f' of {total / 2**30:.1f}' if total else ''} GiB"


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _local(moment: float | None) -> str:
    return f"{datetime.fromtimestamp(moment).astimezone():%F %T %Z}" if moment else ""


def _iso(moment: float | None) -> str | None:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds") if moment else None


def _rounded(value: float | None, digits: int | None) -> float | None:
    return None if value is None else round(value, digits)
