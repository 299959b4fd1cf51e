"""The keys under `daskup:slurm`."""

import re
from typing import Annotated

from pydantic import PlainValidator

from daskup.backends.batch.settings import BatchSettings, parse_name
from daskup.backends.shell.settings import Directory
from daskup.settings.section import config_path
from daskup.settings.values import BadValueError, matching, parse_texts

_SETTING_OF_OPTION = {
    **{name: f"daskup:slurm.{name}" for name in ("partition", "account", "qos", "constraint", "reservation")},
    **dict.fromkeys(("nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu"), "daskup:workers"),
    **dict.fromkeys(("gpus", "gpus-per-node", "gpus-per-task"), "daskup:slurm.gpusPerNode"),
    "cpus-per-task": "daskup:slurm.cpus",
    "mem": "daskup:slurm.memory",
    "time": "daskup:maxLifetime",
}
# With these daskup could not find the job, or its files.
_OWN_OPTIONS = (
    "array",
    "chdir",
    "clusters",
    "error",
    "job-name",
    "output",
    "requeue",
    "test-only",
    "wait",
    "wrap",
)


def slurm_path(field: str) -> str:
    return config_path("slurm", field)


def _parse_directives(value: object) -> tuple[str, ...]:
    return tuple(map(_parse_directive, parse_texts(value)))


def _parse_directive(text: str) -> str:
    match = re.fullmatch(r"(?:#SBATCH +)?--([a-z][a-z-]+)(?:(?:=| +)([^\x00-\x1f]+))?", text.strip())
    if not match:
        raise BadValueError(f"{text!r} is not one long option of sbatch", "write it like --mail-type=END")
    name, argument = match[1], match[2]
    if name == "gres" and "gpu" in (argument or "gpu"):
        name = "gpus"
    if name in _SETTING_OF_OPTION:
        raise BadValueError(f"{text.strip()} has a setting of its own", f"use {_SETTING_OF_OPTION[name]}")
    if any(each.startswith(name) for each in _OWN_OPTIONS):  # sbatch takes abbreviations.
        raise BadValueError(f"--{name} would keep daskup from following the job", "remove it")
    if argument and len(argument) > 1 and argument[0] == argument[-1] in "'\"":
        argument = argument[1:-1]
    return f"--{name}={argument}" if argument else f"--{name}"


_Name = Annotated[str, PlainValidator(parse_name)]


class SlurmSettings(BatchSettings):
    directory: Directory = "~/.daskup/slurm"
    """Where the cluster's private folder goes. Login and compute nodes must share it."""
    partition: _Name | None = None
    """As `sbatch --partition`.
    Default: the site's."""
    account: _Name | None = None
    """As `sbatch --account`.
    Default: the site's."""
    qos: _Name | None = None
    """As `sbatch --qos`.
    Default: the site's."""
    reservation: _Name | None = None
    """As `sbatch --reservation`.
    Default: the site's."""
    constraint: (
        Annotated[str, PlainValidator(matching(r"[\w.,&|*()\[\]!=:-]+", "a constraint", "ib&nvlink"))] | None
    ) = None
    """As `sbatch --constraint`.
    Default: the site's."""
    gpu_type: (
        Annotated[str, PlainValidator(matching(r"\w[\w.+-]*", "a GPU's type in Slurm", "a100"))] | None
    ) = None
    """As in `--gres=gpu:TYPE:N`.
    Default: any."""
    directives: Annotated[tuple[str, ...], PlainValidator(_parse_directives)] = ()
    """Further long options for `sbatch`, such as `--mail-type=END` or `--gres=lscratch:100`."""
