"""What is asked of sbatch. It all goes on the command line, where no text can become a second directive."""

import math
import re
from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict

from daskup.backends.batch_system import Node, Partition
from daskup.backends.slurm.settings import SlurmSettings

_CPUS_A_GPU = 8
_CPUS_WITHOUT_GPU = 4
# Sites keep some memory for the system.
_MEMORY_SHARE = 0.9


class JobRequest(BaseModel):
    """A stored format."""

    model_config = ConfigDict(frozen=True)

    options: list[str]
    partition: str | None
    constraint: str | None
    gpus: int
    gpu_type: str | None
    interface: str | None
    setup: list[str]

    @property
    def gres(self) -> str:
        return ":".join(filter(None, ["gpu", self.gpu_type, str(self.gpus)])) if self.gpus else ""

    def fair_share(self, partitions: Sequence[Partition]) -> list[str]:
        """CPUs and memory where the user gave none, since Slurm's own default is often one CPU."""
        partitions = chosen(partitions, self.partition)
        nodes = fitting_nodes(partitions, self.constraint, self.gpu_type, self.gpus)
        given = dict(option.removeprefix("--").partition("=")[::2] for option in self.options)
        has_memory = any(name.startswith("mem") and name != "mem-bind" for name in given)
        if given.get("exclusive") == "" or (partitions and all(each.is_exclusive for each in partitions)):
            return [] if has_memory else ["--mem=0"]
        if not nodes:
            return []
        cpus = int(given.get("cpus-per-task") or min(map(self._cpus_on, nodes)))
        options = [] if given.keys() & {"cpus-per-task", "cpus-per-gpu"} else [f"--cpus-per-task={cpus}"]
        memory = min(int(node.memory_mib * self._share_of(node, cpus) * _MEMORY_SHARE) for node in nodes)
        # A site that does not schedule memory reports 1 MiB.
        return options + ([f"--mem={memory}M"] if memory >= 512 and not has_memory else [])

    def _cpus_on(self, node: Node) -> int:
        if not self.gpus:
            return min(_CPUS_WITHOUT_GPU, node.cpus)
        return max(1, min(_CPUS_A_GPU * self.gpus, node.cpus * self.gpus // node.gpu_count(None)))

    def _share_of(self, node: Node, cpus: int) -> float:
        return self.gpus / node.gpu_count(None) if self.gpus else min(1, cpus / node.cpus)


def job_request(
    section: SlurmSettings,
    nodes: int,
    gpus: int,
    seconds: float,
    interface: str | None,
) -> JobRequest:
    request = JobRequest(
        options=[],
        partition=section.partition,
        constraint=section.constraint,
        gpus=gpus,
        gpu_type=section.gpu_type,
        interface=interface,
        setup=list(section.setup),
    )
    other_gres = [each.removeprefix("--gres=") for each in section.directives if each.startswith("--gres=")]
    values = {
        **section.model_dump(include={"partition", "account", "qos", "constraint", "reservation"}),
        "nodes": nodes,
        "ntasks-per-node": 1,
        "gres": ",".join(filter(None, [request.gres, *other_gres])),
        "cpus-per-task": section.cpus,
        "mem": section.memory and f"{section.memory}M",
        "time": "UNLIMITED" if math.isinf(seconds) else math.ceil(seconds / 60),
    }
    # Ours come last, and so win. A requeued job would start unasked, with the last run's files.
    # With --no-kill the other nodes finish the work when one is lost.
    options = [*section.directives, *(f"--{name}={value}" for name, value in values.items() if value)]
    return request.model_copy(
        update={"options": [*options, *["--exclusive"] * section.exclusive, "--no-requeue", "--no-kill"]}
    )


def chosen(partitions: Sequence[Partition], names: str | None) -> list[Partition]:
    return [each for each in partitions if (each.name in names.split(",") if names else each.is_default)]


def fitting_nodes(
    partitions: Sequence[Partition], constraint: str | None, gpu_type: str | None, gpus: int
) -> list[Node]:
    """Of a constraint, only a plain list of features is taken into account."""
    features = (
        set(re.split("[&,]", constraint)) if constraint and re.fullmatch(r"[\w.&,-]+", constraint) else set()
    )
    nodes = {node.name: node for partition in partitions for node in partition.nodes}.values()
    return [node for node in nodes if node.gpu_count(gpu_type) >= gpus and features <= node.features]
