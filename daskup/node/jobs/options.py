"""What a caller may ask for one job. It travels as plain data, and is kept only in memory."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..packages.guard import INDEX_VARIABLE
from ..packages.package_folder import search_paths

# The exit status of a job that reached a limit, as with `timeout`.
LIMIT_STATUS = 124
TIMEOUT, MAX_COST = "timeout", "max-cost"


@dataclass(frozen=True)
class JobLimits:
    # Both limits count the script's running time, in all its attempts.
    timeout: float | None = None
    max_cost: float | None = None
    hourly_price: float | None = None
    retries: int = 0
    stop_after: bool = False
    # The cluster must have so many before the script begins, and keeps them until it ends.
    workers: int = 0


@dataclass(frozen=True)
class JobEnvironment:
    """What a job's processes have that those of other jobs lack."""

    variables: dict[str, str] = field(default_factory=dict, repr=False)
    # The names of the variables that are secret.
    secrets: list[str] = field(default_factory=list)
    # The name of its set of packages.
    packages: str | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.variables or self.packages)

    @property
    def secret_values(self) -> list[str]:
        return [self.variables[name] for name in self.secrets]

    def applied_to(self, base: Mapping[str, str], packages: Path | None = None) -> dict[str, str]:
        """`packages` is this node's folder of its set."""
        env = {**base, **self.variables}
        env.pop(INDEX_VARIABLE, None)  # It may hold a password.
        if own := self.variables.get("PYTHONPATH"):  # The node's own leads to daskup's preloads.
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [own, base.get("PYTHONPATH")]))
        return env | (search_paths(packages, env) if packages else {})
