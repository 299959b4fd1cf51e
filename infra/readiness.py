"""Waits until every worker has computed a known answer, or stops the cluster and says why not."""

import math
import time
from collections.abc import Callable

from daskup.backends.registry import target_named
from daskup.client.scaling import least_workers
from daskup.client.session import Session
from daskup.errors import ClusterError
from daskup.infra.progress import Progress
from daskup.node.clocks import format_duration
from daskup.node.state import StopReason, describe_stop
from daskup.record import Connection
from daskup.settings.hardware import MIG_ADVICE, MIG_PARENT_ADVICE
from daskup.smoke.remote import Outcome, run_steps

# The agents keep the same deadline, and know more about what went wrong.
_HEAD_START_FOR_AGENTS = 20
# A tunnel's far end may register a little after the cluster is up.
_ROUTE_SECONDS = 120
_WARM_UP_SECONDS = 60
# Each node reports to the head about once a second.
_REPORT_SECONDS = 3
_LONGEST_QUEUE_PAUSE = 20
_HINTS = {
    "NoPermission": f"NVML was refused the GPU. If it is split with MIG, {MIG_ADVICE}. If they are listed, "
    f"{MIG_PARENT_ADVICE}.",
    "out_of_memory": "The GPU has too little free memory. See what uses it with `nvidia-smi`, or lower "
    "daskup:workerOptions.rmmPoolSize.",
    "Address already in use": "Another program took the port. The next `up` picks a new one.",
}


def wait_until_proven(
    connection: Connection, timeout: float, say: Callable[[str], object], is_start: bool
) -> None:
    """A cluster that was running before, or that has jobs by now, is left running whatever comes."""
    progress = Progress(say)
    with Session(connection, timeout=5) as session:
        _wait_in_queue(session, timeout, progress)
        try:
            _wait_for_workers(session, timeout, progress)
            if connection.expected.workers:
                _prove(session, timeout, progress)
            # The workers that answered may have been the old ones, started again.
            if failure := not is_start and _lasting_update_failure(session):
                raise ClusterError(failure)
            progress.finish()
        except ClusterError as error:
            cause = f"{error}\n{progress.obstacles}".strip()
            state = session.backend.head_state()
            if not (state and state.ending) and (not is_start or (state and state.jobs)):
                raise ClusterError(f"{cause}\nThe cluster goes on running, while {progress.state}.") from None
            known = {**_HINTS, **target_named(connection.target).start_hints}
            hints = [f"Hint: {hint}" for sign, hint in known.items() if sign in cause]
            summary = f"The start failed after {progress.elapsed:.0f} s, while {progress.state}."
            outcome = _stop(session, StopReason("failed", f"its start failed while {progress.state}", cause))
            raise ClusterError("\n".join([cause, summary, *hints, outcome])) from None


def _stop(session: Session, ending: StopReason) -> str:
    try:
        session.backend.stop(ending)
    except ClusterError as error:
        return f"The cluster could NOT be stopped, and may still bill: {error}\nEnd it with `daskup down`."
    return f"The cluster is stopped. {session.backend.describe_remains()}"


def _wait_in_queue(session: Session, timeout: float, progress: Progress) -> None:
    """Queueing is no failure, so the job keeps its place."""
    while True:
        try:
            waiting = session.backend.queue_reason()
        except ClusterError as error:
            waiting = f"nothing is known for now. {error}"
        if not waiting:
            return
        progress.update(f"queued: {waiting}")
        if progress.elapsed > timeout:
            raise ClusterError(
                f"The cluster is still queued after {format_duration(timeout)} (startTimeout): {waiting}.\n"
                "It stays in the queue. The next `up` goes on waiting; `daskup stop` cancels it."
            )
        time.sleep(min(_LONGEST_QUEUE_PAUSE, session.backend.poll_seconds + progress.elapsed / 10))


def _wait_for_workers(session: Session, timeout: float, progress: Progress) -> None:
    last_error = ""
    reachable_by = math.inf
    deadline = progress.elapsed + timeout + _HEAD_START_FOR_AGENTS
    while progress.elapsed < deadline:
        state = session.backend.head_state()
        if state and state.ending:
            raise ClusterError(describe_stop(state))
        try:
            status = session.call("status")
        except ClusterError as error:
            last_error = str(error)
            if state and state.ready:
                reachable_by = min(reachable_by, progress.elapsed + _ROUTE_SECONDS)
            if progress.elapsed > reachable_by:
                raise ClusterError(f"The cluster is up, but cannot be reached from here. {error}") from None
            progress.update(_phase(session, progress))
        else:
            if status.get("update_failure") and (failure := _lasting_update_failure(session)):
                raise ClusterError(failure)
            if (joined := len(status["workers"])) >= (wanted := least_workers(session.connection, status)):
                progress.obstacles = ""
                return
            _phase(session, progress)  # Raises if another node cannot be launched.
            progress.update(f"waiting for workers: {joined} of {wanted} joined")
        time.sleep(session.backend.poll_seconds)
    raise ClusterError(f"It was not ready in {format_duration(timeout)} (startTimeout). {last_error}".strip())


def _lasting_update_failure(session: Session) -> str | None:
    """A node's report of an earlier `up`'s failure may still stand for a moment."""
    if not session.call("status").get("update_failure"):
        return None
    time.sleep(_REPORT_SECONDS)
    failure: str | None = session.call("status")["update_failure"]
    return failure


def _phase(session: Session, progress: Progress) -> str:
    try:
        return session.backend.start_phase()
    finally:
        progress.obstacles = session.backend.start_obstacles()


def _prove(session: Session, timeout: float, progress: Progress) -> None:
    expected = session.connection.expected
    progress.update(f"computing a known answer with {expected.engine} on every worker")
    outcomes: list[Outcome] = []
    session.timeout = timeout
    run_steps(session, ["every-worker"], timeout, outcomes.append)
    if error := outcomes[0].error:
        raise ClusterError(error)
    deadline = progress.elapsed + _WARM_UP_SECONDS
    while session.call("status").get("warming") and progress.elapsed < deadline:
        progress.update("warming up the head")
        time.sleep(0.1)
    progress.update("every worker computed the right answer")
