"""The exceptions that daskup raises. Each message stands on its own, with no traceback."""

from collections.abc import Sequence
from dataclasses import dataclass


class DaskupError(Exception):
    """The base of daskup's exceptions."""

    exit_status = 1


class ClusterError(DaskupError):
    """The cluster did not start, does not answer or refused a request."""


class VersionMismatchError(DaskupError):
    """This environment cannot safely exchange pickles with the cluster."""


class UsageError(DaskupError):
    """An argument, a file or the Pulumi project is not usable."""

    exit_status = 2


@dataclass(frozen=True)
class Problem:
    """One mistake in the settings."""

    path: str
    what: str
    fix: str
    # Other settings that the finding rests on. It is dropped while one of those is itself unreadable.
    rests_on: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.path}: {self.what}\n    Fix: {self.fix}"


class SettingsError(UsageError):
    """Every mistake in the settings, at once."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        self.problems = tuple(problems)

    def __str__(self) -> str:
        count = "1 mistake" if len(self.problems) == 1 else f"{len(self.problems)} mistakes"
        listed = "\n".join(f"  {problem}" for problem in self.problems)
        return f"The settings have {count}. The cluster was not changed.\n{listed}"
