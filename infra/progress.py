"""What `up` says while it waits."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from daskup.errors import DaskupError
from daskup.program_variables import CANCEL_MARKER

_REMINDER_SECONDS = 30


def stop_if_cancelled(message: str) -> None:
    if (marker := os.environ.get(CANCEL_MARKER)) and Path(marker).exists():
        raise DaskupError(message)


class Progress:
    """Says each new state once, and repeats it during a long wait. What precedes a colon is the phase."""

    def __init__(self, say: Callable[[str], object]) -> None:
        self.state = "starting"
        self.obstacles = self._said = ""
        self._say = say
        self._began = self._said_at = self._updated_at = time.monotonic()
        self._seconds_by_phase: dict[str, float] = {}

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def update(self, state: str) -> None:
        stop_if_cancelled(
            "The wait was interrupted. The start goes on: `up` waits again, and `daskup stop` ends it."
        )
        self._charge_phase()
        self.state = state
        line = "; ".join([state, *self.obstacles.splitlines()[:1]])
        if line != self._said or time.monotonic() - self._said_at > _REMINDER_SECONDS:
            self._said, self._said_at = line, time.monotonic()
            self._say(f"[{self.elapsed:.1f} s] {line}")

    def finish(self) -> None:
        self._charge_phase()
        phases = [
            f"{seconds:.1f} s {phase}" for phase, seconds in self._seconds_by_phase.items() if seconds > 0.05
        ]
        self._say(f"Ready in {self.elapsed:.1f} s: {', '.join(phases)}.")

    def _charge_phase(self) -> None:
        phase, now = self.state.partition(":")[0], time.monotonic()
        self._seconds_by_phase[phase] = self._seconds_by_phase.get(phase, 0) + now - self._updated_at
        self._updated_at = now
