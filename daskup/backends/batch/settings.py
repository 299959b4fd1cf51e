"""The keys that mean the same under every batch system."""

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import PlainValidator

from daskup.backends.shell.settings import Directory, Host, Interface, Setup
from daskup.errors import Problem
from daskup.settings.common import CommonSettings
from daskup.settings.section import Section, config_path
from daskup.settings.values import BadValueError, Flag, WholeNumber, matching, parse_size


def parse_name(value: object) -> str:
    # Accounts are often numbers, which YAML may have changed.
    if isinstance(value, int | float):
        raise BadValueError(f"{value!r} is not text", "put it in quotes")
    return matching(r"\w[\w.,+@:/-]*", "a name in the batch system", "gpu-large")(value)


def _parse_memory(value: object) -> int:
    """In MiB. As in batch systems, a bare G is binary."""
    size = parse_size(re.sub(r"(?i)(?<=[kmgt])$", "i", str(value).strip()))
    if isinstance(size, float):
        raise BadValueError(f"{value!r} is a share", "write a size for each node, such as 200GiB")
    return -(-size // 2**20)


class BatchSettings(Section):
    host: Host | None = None
    """The login node, as you would give it to `ssh`.
    Default: this machine."""
    directory: Directory
    setup: Setup = ()
    """A list of bash commands, such as `module load` and `conda activate`, which give the nodes their Python.
    The first that fails ends the job."""
    gpus_per_node: Annotated[int, PlainValidator(WholeNumber(1, 128))] | None = None
    """Set it where the nodes differ or change, or where the site does not show them.
    Default: the most that the smallest GPU node has and that divides `workers`."""
    cpus: Annotated[int, PlainValidator(WholeNumber(1, 4096))] | None = None
    """For each node.
    Default: the GPUs' share of the node, at most 8 for each; with `gpu: none`, 4."""
    memory: Annotated[int, PlainValidator(_parse_memory)] | None = None
    """For each node, such as `200G`. Dask's memory limits follow it.
    Default: 90% of that share."""
    exclusive: Flag = False
    """Whole nodes, with all their memory."""
    interface: Interface | None = None
    """The network between the nodes, such as `ib0`.
    Default: the one that leads to the head."""


def batch_conflicts(
    settings: CommonSettings, section: BatchSettings, system: str, gpu_keys: tuple[str, ...]
) -> Iterator[Problem]:
    """`gpu_keys` are the system's own keys that have no use without GPUs."""
    per_node, workers = config_path(settings.target, "gpus_per_node"), settings.workers
    if settings.gpu_mode == "none":
        for name in {"gpus_per_node", *gpu_keys} & section.model_fields_set:
            yield Problem(
                config_path(settings.target, name), "has no use, as daskup:gpu is none", "remove it"
            )
    elif workers and (each := section.gpus_per_node) and workers % each:
        what = f"{workers} is not a multiple of {per_node}, and every GPU gets a worker"
        yield Problem(
            "daskup:workers", what, f"write {workers - workers % each + each}, or change gpusPerNode"
        )
    if "CUDA_VISIBLE_DEVICES" in settings.env:
        yield Problem(
            "daskup:env.CUDA_VISIBLE_DEVICES", f"is {system}'s to set", f"remove it, and use {per_node}"
        )
