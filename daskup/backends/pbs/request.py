"""What is asked of qsub. It all goes on the command line, where no text can become a second directive."""

import math
from collections.abc import Sequence

from daskup.backends.batch import layout
from daskup.backends.batch.request import JobRequest, Submission, fair_cpus, fair_mebibytes
from daskup.backends.batch.system import BatchSystem, Node, Partition
from daskup.backends.pbs.settings import PbsSettings


class PbsRequest(JobRequest):
    nodes: int
    queue: str | None
    gpu_resource: str | None
    resources: list[str]
    cpus: int | None
    mebibytes: int | None
    exclusive: bool

    def fitting_nodes(self, queues: Sequence[Partition]) -> list[Node]:
        """Of `resources`, only those that are no amounts are taken into account."""
        features = {each for each in self.resources if not each.partition("=")[2][0].isdigit()}
        nodes = [node for queue in chosen(queues, self.queue) for node in queue.nodes if node.cpus]
        return [node for node in nodes if self.gpus_of(node) >= self.gpus and features <= node.features]

    def gpus_of(self, node: Node) -> int:
        return node.gpu_count(self.gpu_resource) if self.gpu_resource else self.gpus

    def submission(self, system: BatchSystem, name: str, run: str) -> Submission:
        cpus, mebibytes = self._share(self.fitting_nodes(system.partitions()))
        amounts = {"ncpus": cpus, "mem": mebibytes and f"{mebibytes}mb", self.gpu_resource: self.gpus}
        chunk = [*(f"{key}={each}" for key, each in amounts.items() if key and each), *self.resources]

        def arguments(nodes: int, job_name: str, role: str) -> list[str]:
            select = ":".join([f"select={nodes}", "mpiprocs=1", *chunk])
            # PBS starts no login shell for a command, and sites set up `module` in one.
            return [
                *self.options,
                "-l",
                select,
                "-N",
                job_name,
                "--",
                "/bin/bash",
                "-l",
                f"{run}/job.sh",
                run,
                role,
            ]

        return Submission(
            arguments(self.nodes, name, "first"),
            arguments(1, layout.further_name(name), "further"),
            {"cpus": cpus or "", "mebibytes": mebibytes or ""},
        )

    def _share(self, nodes: list[Node]) -> tuple[int | None, int | None]:
        """The CPUs and the memory of each node. None leaves them to the site."""
        if not nodes:
            return self.cpus, self.mebibytes
        gpus = 0 if self.exclusive else self.gpus
        usual = (node.cpus if self.exclusive else fair_cpus(node, gpus, self.gpus_of(node)) for node in nodes)
        cpus = self.cpus or min(usual)
        share = min(
            fair_mebibytes(node, node.cpus if self.exclusive else cpus, gpus, self.gpus_of(node))
            for node in nodes
        )
        return cpus, self.mebibytes or share or None


def job_request(
    section: PbsSettings, nodes: int, gpus: int, seconds: float, interface: str | None
) -> PbsRequest:
    minutes = None if math.isinf(seconds) else math.ceil(seconds / 60)
    # A job that ran again would start unasked, with the last run's files. job.sh keeps its own output.
    values = [
        ("-q", section.queue),
        ("-A", section.account),
        ("-l", "place=scatter:excl" if section.exclusive else "place=scatter"),
        ("-l", minutes and f"walltime={minutes // 60}:{minutes % 60:02}:00"),
        ("-r", "n"),
        ("-j", "oe"),
        # With no host, PBS would copy it to the login node, and hold the nodes while that fails.
        ("-o", "localhost:/dev/null"),
    ]
    given = [*section.directives, *((option, value) for option, value in values if value)]
    return PbsRequest(
        options=[word for words in given for word in words],
        gpus=gpus,
        interface=interface,
        setup=list(section.setup),
        nodes=nodes,
        queue=section.queue,
        gpu_resource=section.counted_resource,
        resources=list(section.resources),
        cpus=section.cpus,
        mebibytes=section.memory,
        exclusive=section.exclusive,
    )


def chosen(queues: Sequence[Partition], name: str | None) -> list[Partition]:
    return [each for each in queues if (each.name == name if name else each.is_default)]
