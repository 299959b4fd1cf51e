"""The checks, in order."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from daskup.client.gateway_clusters import access_of, one_off_cluster
from daskup.client.scaling import least_workers
from daskup.client.session import Session
from daskup.errors import ClusterError
from daskup.record import Connection, Expectations
from daskup.smoke import access, devices
from daskup.smoke.remote import Outcome, run_steps
from daskup.smoke.results import Check, Report, Status, Verdict

# Each gets the session and smoke's time limit.
_ACCESS_CHECKS: dict[str, Callable[[Session, float], Verdict]] = {
    "scheduler": lambda session, _: access.check_scheduler(session),
    "authentication": lambda session, _: access.check_authentication(session),
    "workers": access.check_workers,
    "versions": lambda session, _: access.check_versions(session),
}
_DEVICE_CHECKS: dict[str, Callable[[Any, Expectations], Verdict]] = {
    "gpus": devices.judge_gpus,
    "allocator": devices.judge_allocator,
    "spilling": devices.judge_spilling,
}
# These run on the head, and raise if their answer differs from the known one.
_JOBS = (
    "every-worker",
    "network",
    "timeseries-mean",
    "groupby",
    "join",
    "transfer",
    "parquet",
    "bucket",
    "polars",
    "cuml",
    "xgboost",  # It comes last, since an error on one worker ends the others' processes.
)
# Only the head knows whether their libraries are installed, so they give their own verdicts.
_OPTIONAL = ("polars", "xgboost", "cuml")
_ONE_WORKER = dict.fromkeys(("network", "transfer"), "there is only one worker")
CHECK_NAMES = (*_ACCESS_CHECKS, *_DEVICE_CHECKS, *_JOBS)
# Going on could harm a cluster that others use: pickles between different versions can crash the
# scheduler, and jobs hang where processes disagree about spilling or cannot reach each other.
_BLOCKING = ("scheduler", "versions", "spilling", "network")


class _BlockedError(Exception):
    pass


def run_smoke(
    connection: Connection, timeout: float, progress: Callable[[Check], object] | None = None
) -> Report:
    expected = connection.expected
    checks: dict[str, Check] = {}

    def note(name: str, status: Status, detail: str, seconds: float = 0) -> None:
        checks[name] = Check(name, status, detail, round(seconds, 3))
        if progress:
            progress(checks[name])

    def conclude(name: str, verdict: Verdict, seconds: float) -> None:
        note(name, *verdict, seconds)
        if verdict.status == "fail" and name in _BLOCKING:
            for blocked in open_checks():
                note(blocked, "fail", f"not run, because the {name} check failed")
            raise _BlockedError

    def judge(outcome: Outcome) -> None:
        if outcome.step in checks:  # An earlier failure skipped it, but it finished anyway.
            return
        if outcome.error:
            verdict = Verdict("fail", outcome.error)
        elif outcome.step in _DEVICE_CHECKS:
            verdict = _DEVICE_CHECKS[outcome.step](outcome.observed, expected)
        elif outcome.step in _OPTIONAL:
            verdict = Verdict(*outcome.observed)
        else:
            verdict = Verdict("pass", outcome.observed)
        conclude(outcome.step, verdict, outcome.seconds)

    def open_checks() -> list[str]:
        return [name for name in CHECK_NAMES if name not in checks]

    for name, reason in _not_applicable(expected).items():
        note(name, "skip", reason)
    with Session(connection, min(timeout, 30)) as session, suppress(_BlockedError):
        for name, check in _ACCESS_CHECKS.items():
            began = time.monotonic()
            try:
                verdict = check(session, timeout)
            except ClusterError as error:
                verdict = Verdict("fail", str(error))
            conclude(name, verdict, time.monotonic() - began)
        if "transfer" in open_checks() and _has_been_scaled_to_one(session):
            for name, reason in _ONE_WORKER.items():
                note(name, "skip", reason)
        if open_checks():
            session.timeout = timeout
            run_steps(session, open_checks(), timeout, judge)
    return Report(expected.engine, [checks[name] for name in CHECK_NAMES])


def run_smoke_on_gateway(
    stack: Connection, timeout: float, progress: Callable[[Check], object], say: Callable[[str], object]
) -> Report:
    expected, began = access_of(stack).expected, time.monotonic()
    with ExitStack() as cleanup:
        try:
            connection = cleanup.enter_context(one_off_cluster(stack, say))
        except ClusterError as error:
            first, *others = CHECK_NAMES
            blocked = [
                Check(name, "fail", f"not run, because the {first} check failed", 0) for name in others
            ]
            failed = Check(first, "fail", str(error), round(time.monotonic() - began, 3))
            return Report(expected.engine, [failed, *blocked])
        return run_smoke(connection, timeout, progress)


def _has_been_scaled_to_one(session: Session) -> bool:
    try:
        return least_workers(session.connection, session.call("status")) == 1
    except ClusterError:  # The steps then say what is wrong.
        return False


def _not_applicable(expected: Expectations) -> dict[str, str]:
    if expected.workers == 0:
        return dict.fromkeys((*_DEVICE_CHECKS, *_JOBS), "the stack has no workers")
    needs_gpus = (*_DEVICE_CHECKS, "polars", "cuml")
    skipped = dict.fromkeys(needs_gpus, "CPU workers") if expected.engine == "pandas" else {}
    if not expected.bucket:
        skipped["bucket"] = "the stack has no writable bucket"
    return skipped | (_ONE_WORKER if expected.workers == 1 else {})
