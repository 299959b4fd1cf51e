"""Remembers which workers left, since one that has come back shows no trace of it."""

import time
from collections import deque
from typing import Any

from distributed import Scheduler
from distributed.diagnostics.plugin import SchedulerPlugin

from ..scaling.retirement import STIMULUS

_REMEMBERED = 100
_IN_ORDER = "it was shut down"
_RETIRED = "it retired"
_UNANNOUNCED = "it died, or the network between its node and the head failed"


class Departures(SchedulerPlugin):
    name = "daskup-departures"

    def __init__(self) -> None:
        self.latest: deque[dict[str, Any]] = deque(maxlen=_REMEMBERED)
        # By address, of every worker that has ever joined.
        self.names: dict[str, str] = {}
        self._closing: set[str] = set()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.names[worker] = str(scheduler.workers[worker].name)

    def log_event(self, topic: str, msg: Any) -> None:
        """A worker's events have its address as their topic."""
        if topic not in self.names or not isinstance(msg, dict):
            return
        if msg.get("action") == "closing-worker":
            self._closing.add(topic)
        elif msg.get("action") == "remove-worker":
            reason = _IN_ORDER if msg.get("expected") or topic in self._closing else _UNANNOUNCED
            reason = _RETIRED if msg.get("stimulus_id") == STIMULUS else reason
            self._closing.discard(topic)
            self.latest.append({"name": self.names[topic], "at": time.time(), "reason": reason})
