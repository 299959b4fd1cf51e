"""A batch system's part of `daskup self-check`."""

from collections.abc import Mapping
from typing import Any

from daskup.backends.batch.runs import Batch
from daskup.backends.batch.system import BatchSystem
from daskup.backends.self_check import Searches, SelfCheck
from daskup.backends.shell.login import Login


def self_check_on(system: type[BatchSystem]) -> SelfCheck:
    def searches(locator: Mapping[str, Any], _resources: list[dict[str, Any]]) -> Searches:
        login = Login(locator.get("host") or None)

        def batch() -> Batch:
            return Batch(system(login), locator["folder"])

        return {
            "folders": lambda: list(filter(login.sees, [batch().folder])),
            f"{system.name} jobs": lambda: [each.id for each in batch().placed_jobs()],
        }

    costs = f"Two {system.name} jobs of a few minutes each count against your allocation."
    return SelfCheck(searches=searches, costs=costs, settle_seconds=120)
