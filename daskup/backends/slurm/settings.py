"""The keys under `daskup:slurm`."""

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import PlainValidator

from daskup.errors import Problem
from daskup.settings.section import Section, config_path
from daskup.settings.values import BadValueError, Flag, WholeNumber, matching, parse_size, parse_texts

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


def _parse_name(value: object) -> str:
    # Accounts are often numbers, which YAML may have changed.
    if isinstance(value, int | float):
        raise BadValueError(f"{value!r} is not text", "put it in quotes")
    return matching(r"\w[\w.,+@:/-]*", "a name in Slurm", "gpu-large")(value)


def _parse_memory(value: object) -> int:
    """In MiB. As in Slurm, a bare G is binary."""
    size = parse_size(re.sub(r"(?i)(?<=[kmgt])$", "i", str(value).strip()))
    if isinstance(size, float):
        raise BadValueError(f"{value!r} is a share", "write a size for each node, such as 200GiB")
    return -(-size // 2**20)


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


_Name = Annotated[str, PlainValidator(_parse_name)]
# Slurm would expand a % or a backslash in the path of the job's output, and PYTHONPATH splits at a colon.
_PATH = r"(/|~/)[^\x00-\x1f%\\:]*"


class SlurmSettings(Section):
    host: (
        Annotated[str, PlainValidator(matching(r"\w[\w.@%:/\[\]-]*", "a host for ssh", "me@login1"))] | None
    ) = None
    """The login node, as you would give it to `ssh`.
    Default: this machine."""
    directory: Annotated[str, PlainValidator(matching(_PATH, "a path without %, \\ or :", "/scratch/me"))] = (
        "~/.daskup/slurm"
    )
    """Where the cluster's private folder goes. Login and compute nodes must share it."""
    setup: Annotated[tuple[str, ...], PlainValidator(parse_texts)] = ()
    """A list of bash commands, such as `module load` and `conda activate`. They run on the first node, and
    every node gets the environment that they leave. The first that fails ends the job."""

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
    gpus_per_node: Annotated[int, PlainValidator(WholeNumber(1, 128))] | None = None
    """Set it where the partition's nodes differ or change, or where `sinfo` does not show them.
    Default: the most that the partition's smallest GPU node has and that divides `workers`."""
    gpu_type: (
        Annotated[str, PlainValidator(matching(r"\w[\w.+-]*", "a GPU's type in Slurm", "a100"))] | None
    ) = None
    """As in `--gres=gpu:TYPE:N`.
    Default: any."""
    cpus: Annotated[int, PlainValidator(WholeNumber(1, 4096))] | None = None
    """For each node.
    Default: the GPUs' share of the node, at most 8 for each; with `gpu: none`, 4."""
    memory: Annotated[int, PlainValidator(_parse_memory)] | None = None
    """For each node, such as `200G`. Dask's memory limits follow what Slurm grants.
    Default: 90% of that share."""
    exclusive: Flag = False
    """Whole nodes, with all their memory."""
    interface: (
        Annotated[str, PlainValidator(matching(r"\w[\w.:@-]*", "a network interface", "ib0"))] | None
    ) = None
    """The network between the nodes, such as `ib0`.
    Default: the one that leads to the head."""
    directives: Annotated[tuple[str, ...], PlainValidator(_parse_directives)] = ()
    """Further long options for `sbatch`, such as `--mail-type=END` or `--gres=lscratch:100`."""


def slurm_conflicts(section: SlurmSettings, workers: int | None, on_gpu: bool) -> Iterator[Problem]:
    if not on_gpu:
        for name in ("gpus_per_node", "gpu_type"):
            if getattr(section, name):
                yield Problem(slurm_path(name), "has no use, as daskup:gpu is none", "remove it")
    elif workers and (each := section.gpus_per_node) and workers % each:
        what = f"{workers} is not a multiple of {slurm_path('gpus_per_node')}, and every GPU gets a worker"
        yield Problem(
            "daskup:workers", what, f"write {workers - workers % each + each}, or change gpusPerNode"
        )
