"""Sizes the job, and holds it against the site's queues and nodes. PBS cannot try a job without taking it."""

from collections.abc import Sequence
from dataclasses import replace

from daskup.backends.batch.system import Partition
from daskup.backends.pbs.queue import Pbs
from daskup.backends.pbs.request import PbsRequest, chosen, job_request
from daskup.backends.pbs.settings import PbsSettings
from daskup.backends.shell.login import Login
from daskup.errors import Problem
from daskup.infra.batch.checks import Site, allowed_seconds, ask_site, check_surroundings, gpus_for, size_of
from daskup.settings.hardware import unused_on_cpu
from daskup.settings.model import Settings
from daskup.settings.parse import Findings
from daskup.settings.scaling import scaling_problems


def section_of(settings: Settings) -> PbsSettings:
    section: PbsSettings = vars(settings)["pbs"]
    return section


def sized(settings: Settings, gpus: int, seconds: float) -> Site:
    section, (nodes, workers) = section_of(settings), size_of(settings, gpus)
    interface = section.interface or settings.worker_options.interface
    return Site(nodes, workers, seconds, job_request(section, nodes, gpus, seconds, interface))


def run_preflight(settings: Settings, findings: Findings) -> Site | None:
    if findings.problems:  # The site would only be asked about a job that was not meant.
        return None
    section, on_gpu = section_of(settings), settings.gpu_mode != "none"
    if not on_gpu:
        findings.warnings += unused_on_cpu(settings.worker_options)
    gpus = section.gpus_per_node if on_gpu else 0
    site: Site | None = sized(settings, 1 if gpus is None else gpus, settings.lifetime_seconds)
    if settings.workers != 0 and (settings.preflight or gpus is None):
        site = ask_site(
            settings, section.host, "qstat", lambda login: _ask(settings, login, gpus, findings), findings
        )
    if site:
        findings.add(scaling_problems(settings, site.workers, site.request.gpus or 1))
    return site


def _ask(settings: Settings, login: Login, gpus: int | None, findings: Findings) -> Site | None:
    section, system = section_of(settings), Pbs(login)
    if not (queues := chosen(everything := system.partitions(), section.queue)):
        what = (
            f"qstat shows no queue {section.queue}"
            if section.queue
            else "is not set, and the site has no default"
        )
        known = ", ".join(sorted(each.name for each in everything))
        findings.add([Problem("daskup:pbs.queue", what, f"write one of: {known}")])
        return None
    seconds = allowed_seconds(settings, queues, "queue", "", findings)
    if gpus is not None:
        site = sized(settings, gpus, seconds)
    else:
        smallest = job_request(section, 1, 1, seconds, None)
        counts = [smallest.gpus_of(node) for node in smallest.fitting_nodes(queues)]
        site = replace(
            sized(settings, gpus_for(settings, min(counts, default=1)), seconds), sized_through=system
        )
    assert isinstance(site.request, PbsRequest)
    _check_fit(site.request, queues, findings)
    if settings.preflight:
        check_surroundings(settings, login, site.request, findings)
    return site


def _check_fit(request: PbsRequest, queues: Sequence[Partition], findings: Findings) -> None:
    fitting = [
        node
        for node in request.fitting_nodes(queues)
        if node.cpus >= (request.cpus or 0) and node.memory_mib >= (request.mebibytes or 0)
    ]
    if len(fitting) >= request.nodes:
        return
    nodes = queues[0].nodes
    counted = ", ".join(sorted({name for node in nodes for name in node.gpus})) or "nothing but CPUs"
    what = (
        f"the job needs {request.nodes} nodes, and {len(fitting)} of the {len(nodes)} of {queues[0].name} fit"
    )
    if fitting:
        findings.add([Problem("daskup:workers", what, "lower it, or change daskup:pbs.queue")])
    elif request.gpus and not any(map(request.gpus_of, nodes)):
        fix = f"name the resource that counts GPUs, or another queue; its nodes count {counted}"
        findings.add([Problem("daskup:pbs.gpuResource", f"no node has {request.gpu_resource}", fix)])
    else:
        findings.add(
            [Problem("daskup:pbs", what, "check gpusPerNode, cpus, memory and resources with `pbsnodes -a`")]
        )
