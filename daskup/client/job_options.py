"""The options of a job, as `run`, `submit` and the command line take them."""

import getpass
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from daskup.client.job_variables import job_environment
from daskup.errors import UsageError
from daskup.node.jobs.options import JobEnvironment, JobLimits
from daskup.settings.values import NEVER, BadValueError, WholeNumber, parse_dollars, parse_duration

StrPath = str | os.PathLike[str]
_MOST_RETRIES = 100
# Where many people share one login, the platform says who they are.
_OWNER_VARIABLES = ("DASKUP_OWNER", "JUPYTERHUB_USER", "GITHUB_ACTOR", "GITLAB_USER_LOGIN")


class JobOptions(TypedDict, total=False):
    """The keywords of `run` and `submit`. Each is the option of `daskup run` that has its name."""

    shared: bool
    # `-m`: a module to run, in place of the script.
    module: str | None
    name: str | None
    # A value of None is taken from this process's environment.
    env: Mapping[str, object] | None
    env_file: StrPath | Sequence[StrPath] | None
    # `--secret`: the names of variables of this process.
    secrets: str | Sequence[str] | None
    # `--with`: requirements, wheels and project folders.
    packages: StrPath | Sequence[StrPath] | None
    requirements: StrPath | Sequence[StrPath] | None
    # In seconds, or like "2h".
    timeout: float | str | None
    retries: int | str | None
    # In US dollars.
    max_cost: float | str | None
    workers: int | str | None
    up: bool
    stop_after: bool


def check_options(options: JobOptions) -> None:
    for keyword in options.keys() - JobOptions.__annotations__.keys():
        raise TypeError(
            f"unexpected keyword argument {keyword!r}; it takes {', '.join(JobOptions.__annotations__)}"
        )
    name = options.get("name")
    if name is not None and not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,62}", str(name), re.ASCII):
        raise UsageError(f"--name {name!r} is not a name. Use up to 63 letters, digits, `-`, `_` and `.`.")
    if options.get("shared") and has_own_environment(options):
        raise UsageError(
            "--shared uses the standing workers, which cannot take one job's variables or packages. "
            "Leave it out, or put those in daskup:env and daskup:packages."
        )


def has_own_environment(options: JobOptions) -> bool:
    return any(map(options.get, ("env", "env_file", "secrets", "packages", "requirements")))


def environment_in(options: JobOptions) -> JobEnvironment:
    if not isinstance(env := options.get("env") or {}, Mapping) or not all(
        isinstance(each, str) for each in env
    ):
        raise UsageError('`env` must be a mapping, such as {"MODE": "full"}.')
    return job_environment(env, paths_in(options.get("env_file")), texts_in(options.get("secrets")))


def limits_in(options: JobOptions) -> JobLimits:
    parsers: dict[str, Callable[[object], float | None]] = {
        "timeout": _parse_timeout,
        "max_cost": parse_dollars,
        "retries": WholeNumber(0, _MOST_RETRIES),
        "workers": WholeNumber(1, 10_000),
    }
    values = {}
    for name, parse in parsers.items():
        try:
            values[name] = None if (value := options.get(name)) is None else parse(value)
        except BadValueError as error:
            raise UsageError(f"--{name.replace('_', '-')}: {error.what}. Fix: {error.fix}.") from None
    retries, stop_after = int(values["retries"] or 0), bool(options.get("stop_after"))
    workers = int(values["workers"] or 0)
    return JobLimits(values["timeout"], values["max_cost"], None, retries, stop_after, workers)


def texts_in(value: StrPath | Sequence[StrPath] | None) -> list[str]:
    values = [value] if isinstance(value, str | os.PathLike) else value or ()
    # A path object has lost the `./` that tells it from a package's name.
    return [each if isinstance(each, str) else str(Path(each).absolute()) for each in values]


def paths_in(value: StrPath | Sequence[StrPath] | None) -> list[Path]:
    return [Path(each).expanduser() for each in texts_in(value)]


def owner() -> str | None:
    """The name under which this user's jobs are listed. It is a label, and proves nothing."""
    name = next(filter(None, map(os.environ.get, _OWNER_VARIABLES)), "")
    with suppress(KeyError, OSError):  # A container's user may have no name.
        name = name or getpass.getuser()
    return "".join(filter(str.isprintable, name))[:64] or None


def _parse_timeout(value: object) -> float | None:
    with suppress(ValueError):
        if 0 < (seconds := float(str(value))) < math.inf:
            return seconds
    return None if (seconds := parse_duration(value)) == NEVER else seconds
