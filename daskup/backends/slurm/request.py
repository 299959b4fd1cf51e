"""What is asked of sbatch. It all goes on the command line, where no text can become a second directive."""

import logging
import math
import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from daskup.backends.batch import layout
from daskup.backends.batch.request import JobRequest, Submission, fair_cpus, fair_mebibytes
from daskup.backends.batch.system import BatchSystem, Node, Partition
from daskup.backends.slurm.queue import Slurm
from daskup.backends.slurm.settings import SlurmSettings

log = logging.getLogger(__name__)


class SlurmRequest(JobRequest):
    partition: str | None
    constraint: str | None
    gpu_type: str | None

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
        cpus = int(
            given.get("cpus-per-task")
            or min(fair_cpus(node, self.gpus, node.gpu_count(None)) for node in nodes)
        )
        options = [] if given.keys() & {"cpus-per-task", "cpus-per-gpu"} else [f"--cpus-per-task={cpus}"]
        memory = min(fair_mebibytes(node, cpus, self.gpus, node.gpu_count(None)) for node in nodes)
        # A site that does not schedule memory reports 1 MiB.
        return options + ([f"--mem={memory}M"] if memory >= 512 and not has_memory else [])

    def submission(self, system: BatchSystem, name: str, run: str) -> Submission:
        assert isinstance(system, Slurm)
        options = [*self._granted_share(system), *self.options]
        of_one_node = ["--nodes=1" if each.startswith("--nodes=") else each for each in options]

        def rest(job_name: str, output: str, role: str) -> list[str]:
            files = [f"--chdir={run}", f"--output={run}/{output}"]
            return [f"--job-name={job_name}", *files, f"{run}/job.sh", run, role]

        return Submission(
            [*options, *rest(name, layout.output(system.section), "first")],
            [*of_one_node, *rest(layout.further_name(name), layout.further_output("%j"), "further")],
            {"gres": self.gres},
        )

    def _granted_share(self, system: Slurm) -> list[str]:
        """A site with rules of its own about CPUs and memory gets its own defaults."""
        options = self.fair_share(system.partitions())
        is_refused = options and system.check([*options, *self.options])
        if is_refused and not system.check(self.options):
            log.warning("Slurm refused %s, so its defaults apply. Set daskup:slurm.cpus and memory.", options)
            return []
        return options


def options_in(command: Sequence[str]) -> list[str]:
    """The `options` of a request, out of the command that submitted it."""
    options = takewhile(lambda word: not word.startswith("--job-name="), command[len(Slurm.submit_command) :])
    # Leading options for CPUs and memory are the fair share. A request's own come later.
    return list(dropwhile(lambda word: word.startswith(("--cpus-per-task=", "--mem=")), options))


def job_request(
    section: SlurmSettings,
    nodes: int,
    gpus: int,
    seconds: float,
    interface: str | None,
) -> SlurmRequest:
    request = SlurmRequest(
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
