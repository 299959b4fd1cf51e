"""Sizes the job, and holds it against the site before anything is submitted."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from daskup.errors import ClusterError, Problem
from daskup.node.clocks import format_duration
from daskup.settings import Findings, Settings
from daskup.settings.hardware import unused_on_cpu
from daskup.settings.slurm import slurm_path
from daskup.targets.slurm import queue
from daskup.targets.slurm.batch import refusal
from daskup.targets.slurm.login import Login, LoginError
from daskup.targets.slurm.queue import Partition
from daskup.targets.slurm.request import JobRequest, chosen, fitting_nodes, job_request

_PARTITION = slurm_path("partition")


@dataclass(frozen=True)
class Site:
    nodes: int
    workers: int
    # The lifetime, or the partition's limit where that is below the default one.
    seconds: float
    request: JobRequest


def survey(settings: Settings, findings: Findings) -> Site | None:
    section, on_gpu = settings.slurm, settings.gpu_mode != "none"
    if findings.problems:  # The site would only be asked about a job that was not meant.
        return None
    if not on_gpu:
        findings.warnings += unused_on_cpu(settings.worker_options)
    needs_site = settings.preflight or (on_gpu and not section.gpus_per_node)
    if settings.workers == 0 or not needs_site:
        return _size(settings, [], findings)
    login = Login(section.host)
    try:
        everything = queue.partitions(login)
        if not (partitions := _named(everything, section.partition, findings)):
            return None
        site = _size(settings, partitions, findings)
        if site and settings.preflight:
            _check(login, settings, site, partitions, findings)
        return site
    except LoginError as error:
        findings.add(
            [
                Problem(
                    slurm_path("host"),
                    str(error),
                    "make `ssh HOST bash -lc sinfo` work with no prompt"
                    if section.host
                    else "set it, or run on the login node",
                )
            ]
        )
    except ClusterError as error:
        findings.add([Problem("daskup:slurm", str(error), "try again later; a job that runs is left alone")])
    return None


def _named(everything: Sequence[Partition], names: str | None, findings: Findings) -> list[Partition]:
    known = [each.name for each in everything]
    unknown = [name for name in (names.split(",") if names else []) if name not in known]
    if unknown or not chosen(everything, names):
        what = (
            f"sinfo shows no partition {unknown[0]}" if unknown else "is not set, and the site has no default"
        )
        findings.add([Problem(_PARTITION, what, f"write one of: {', '.join(sorted(known))}")])
        return []
    return chosen(everything, names)


def _size(settings: Settings, partitions: Sequence[Partition], findings: Findings) -> Site | None:
    section = settings.slurm
    gpus = 0 if settings.gpu_mode == "none" else section.gpus_per_node or 1
    if gpus and partitions:
        counts = [
            node.gpu_count(section.gpu_type)
            for node in fitting_nodes(partitions, section.constraint, section.gpu_type, gpus)
        ]
        if not counts and not section.gpus_per_node:
            findings.add(
                [
                    Problem(
                        _PARTITION,
                        f"has no node with such GPUs; {_offer(partitions)}",
                        "change it, gpuType or constraint, or set daskup:gpu to none",
                    )
                ]
            )
            return None
        if not section.gpus_per_node:  # Every node of a job gets the same number.
            workers = settings.workers or min(counts)
            gpus = max(count for count in range(1, min(counts) + 1) if not workers % count)
    workers = (gpus or 1) if settings.workers is None else settings.workers
    seconds = _seconds(settings, partitions, findings)
    interface = section.interface or settings.worker_options.interface
    python_folder = None if section.host else str(Path(sys.executable).parent)
    nodes = workers // (gpus or 1)
    return Site(nodes, workers, seconds, job_request(section, nodes, gpus, seconds, interface, python_folder))


def _seconds(settings: Settings, partitions: Sequence[Partition], findings: Findings) -> float:
    wanted = settings.lifetime_seconds
    most = max((each.most_seconds or math.inf for each in partitions), default=math.inf)
    if wanted <= most:
        return wanted
    limit = f"partition {partitions[0].name} allows {format_duration(most)}"
    if settings.max_lifetime is None:
        findings.warnings.append(f"The {limit}, so the cluster ends after that.")
        return most
    if settings.slurm.qos or settings.slurm.reservation:
        findings.warnings.append(
            f"The {limit}. The job will not start unless its QOS or reservation lifts that."
        )
    elif settings.preflight:
        findings.add(
            [
                Problem(
                    "daskup:maxLifetime",
                    f"is too long: {limit}",
                    f"write at most {format_duration(most)}, or change {_PARTITION}",
                )
            ]
        )
    return wanted


def _check(
    login: Login, settings: Settings, site: Site, partitions: Sequence[Partition], findings: Findings
) -> None:
    section, request = settings.slurm, site.request
    if request.gpus and not (section.host or section.setup or find_spec("dask_cuda")):
        what = "is empty, and the environment that daskup runs in has no RAPIDS"
        findings.add(
            [Problem(slurm_path("setup"), what, "activate one that has, or install daskup's gpu extra")]
        )
    if not (said := refusal(login, request.options)):
        return
    fitting = fitting_nodes(partitions, section.constraint, section.gpu_type, request.gpus)
    are_nodes_down = sum(node.is_usable for node in fitting) < site.nodes <= len(fitting)
    # The stack's own job may be the one that uses up the user's allowance.
    if are_nodes_down or "MaxSubmit" in said:
        findings.warnings.append(f"Slurm could not start such a job at present: {said}")
        return
    asked = " ".join(request.options)
    fix = f"change what is asked for, which is `{asked}`; {_offer(partitions)}"
    findings.add([Problem("daskup:slurm", f"Slurm refuses the job: {said}", fix)])


def _offer(partitions: Sequence[Partition]) -> str:
    nodes = fitting_nodes(partitions, None, None, 0)
    kinds = sorted({f"{count} {kind or 'GPUs'}" for node in nodes for kind, count in node.gpus.items()})
    return (
        f"the partition has {len(nodes)} node{'s' * (len(nodes) != 1)}, with {' or '.join(kinds) or 'no GPU'}"
    )
