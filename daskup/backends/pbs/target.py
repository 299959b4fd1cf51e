"""Describes the pbs target."""

from collections.abc import Iterator

from daskup.backends.batch.settings import batch_conflicts
from daskup.backends.pbs.settings import PbsSettings
from daskup.backends.target import Target
from daskup.errors import Problem
from daskup.settings.common import CommonSettings


class PbsStack(CommonSettings):
    pbs: PbsSettings = PbsSettings()
    """For [`target: pbs`](pbs.md)."""


def _conflicts(settings: PbsStack) -> Iterator[Problem]:
    section = settings.pbs
    yield from batch_conflicts(settings, section, "PBS", ("gpu_resource",))
    if settings.gpu_mode != "none" and not (section.counted_resource or section.gpus_per_node):
        what, fix = "is needed where PBS does not count GPUs", "write how many each node has"
        yield Problem("daskup:pbs.gpusPerNode", what, fix)


TARGET = Target(
    backend="daskup.backends.pbs.backend:PbsBackend",
    settings=PbsStack,
    conflicts=_conflicts,
    shares_machines=True,
    key_hints={
        "partition": "use daskup:pbs.queue",
        "gpu_type": "use daskup:pbs.resources, such as gpu_model=a100",
    },
)
