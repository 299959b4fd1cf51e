"""Waits until every worker has computed a known answer, or stops the cluster and says why not."""

import time
from collections.abc import Callable

from daskup.client.session import Session, describe_ending
from daskup.errors import ClusterError
from daskup.node.clocks import format_duration
from daskup.node.state import Ending
from daskup.record import Connection
from daskup.smoke.remote import Outcome, run_steps
from daskup.targets.local.gpus import MIG_ADVICE

# The agents keep the same deadline, and know more about what went wrong.
_HEAD_START_FOR_AGENTS = 20
_REMINDER_SECONDS = 10
_HINTS = {
    "NoPermission": f"NVML was refused the GPU. If it is split with MIG, {MIG_ADVICE}.",
    "out_of_memory": "The GPU has too little free memory. See what uses it with `nvidia-smi`, or lower "
    "daskup:workerOptions.rmmPoolSize.",
    "Address already in use": "Another program took the port. The next `up` picks a new one.",
}


class _Progress:
    """Says each new state once, and repeats it during a long wait."""

    def __init__(self, say: Callable[[str], object]) -> None:
        self.state = "waiting for the scheduler"
        self._say = say
        self._began = self._said_at = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def update(self, state: str) -> None:
        if state != self.state or time.monotonic() - self._said_at > _REMINDER_SECONDS:
            self.state, self._said_at = state, time.monotonic()
            self._say(f"[{self.elapsed:.1f} s] {state}")


def wait_until_proven(connection: Connection, timeout: float, say: Callable[[str], object]) -> None:
    progress = _Progress(say)
    with Session(connection, timeout=5) as session:
        try:
            _wait_for_workers(session, timeout, progress)
            if connection.expected.workers:
                _prove(session, timeout, progress)
        except ClusterError as error:
            session.target.stop(Ending("failed", f"its start failed while {progress.state}", str(error)))
            hints = [f"Hint: {hint}" for sign, hint in _HINTS.items() if sign in str(error)]
            lines = [f"The start failed after {progress.elapsed:.0f} s, while {progress.state}.", str(error)]
            remains = f"The cluster is stopped. {session.target.describe_remains()}"
            raise ClusterError("\n".join([*lines, *hints, remains])) from None


def _wait_for_workers(session: Session, timeout: float, progress: _Progress) -> None:
    wanted = session.connection.expected.workers
    last_error = ""
    while progress.elapsed < timeout + _HEAD_START_FOR_AGENTS:
        state = session.target.head_state()
        if state and state.ending:
            raise ClusterError(describe_ending(state))
        try:
            joined = len(session.call("status")["workers"])
        except ClusterError as error:
            last_error = str(error)
            progress.update(progress.state)
        else:
            if joined >= wanted:
                return
            progress.update(f"waiting for workers: {joined} of {wanted} joined")
        time.sleep(0.1)
    raise ClusterError(f"It was not ready in {format_duration(timeout)} (startTimeout). {last_error}".strip())


def _prove(session: Session, timeout: float, progress: _Progress) -> None:
    expected = session.connection.expected
    progress.update(f"computing a known answer with {expected.engine} on every worker")
    outcomes: list[Outcome] = []
    session.timeout = timeout
    run_steps(session, ["every-worker"], timeout, outcomes.append)
    if error := outcomes[0].error:
        raise ClusterError(error)
    progress.update("ready: every worker computed the right answer")
