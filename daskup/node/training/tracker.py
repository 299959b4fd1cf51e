"""Gives XGBoost's tracker, which runs in the scheduler, the narrowest address that all workers reach.

Left alone, it guesses from the machine's name, and takes an outside interface even for a cluster on loopback.
"""

import sys
from functools import wraps
from typing import Any

from distributed import Scheduler
from distributed.utils import get_ip

from ..import_hooks import when_imported
from ..interfaces import interface_of

_MODULE = "xgboost.tracker"


def confine_tracker(scheduler: Scheduler) -> None:
    def choose_host() -> str:
        remote = next((host for host in list(scheduler.host_info) if not interface_of(host)), None)
        return str(get_ip(remote)) if remote else "127.0.0.1"

    def change_default() -> None:
        tracker = vars(sys.modules[_MODULE])["RabitTracker"]
        begin = tracker.__init__

        @wraps(begin)
        def begin_on_host(self: Any, n_workers: int, host_ip: str | None, *more: Any, **options: Any) -> None:
            begin(self, n_workers, host_ip or choose_host(), *more, **options)

        tracker.__init__ = begin_on_host

    when_imported(_MODULE, change_default)
