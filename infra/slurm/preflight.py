"""Sizes the job, and holds it against the site before anything is submitted."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec

from daskup.backends.batch_system import Partition
from daskup.backends.slurm.login import Login, LoginError
from daskup.backends.slurm.queue import Slurm
from daskup.backends.slurm.request import JobRequest, chosen, fitting_nodes, job_request
from daskup.backends.slurm.settings import slurm_path
from daskup.backends.slurm.tunnel import forwarding_refusal
from daskup.errors import ClusterError, Problem
from daskup.node.clocks import format_duration
from daskup.settings.hardware import unused_on_cpu
from daskup.settings.model import Settings
from daskup.settings.parse import Findings

_PARTITION = slurm_path("partition")


@dataclass(frozen=True)
class Site:
    nodes: int
    workers: int
    # The lifetime, or the partition's limit where that is below the default one.
    seconds: float
    request: JobRequest
    # Where the number of GPUs on a node was read from the site, the login that it was read through.
    sized_through: Login | None = None


def as_submitted(settings: Settings, site: Site, options: Sequence[str]) -> Site | None:
    """The size of a job with these sbatch options, if the settings allow that very job."""
    counts = re.findall(r"(?m)^--gres=gpu:(?:[^:,\n]+:)?(\d+)(?:,|$)", "\n".join(options))
    if not counts or (settings.workers or 0) % int(counts[-1]):
        return None
    earlier = _sized(settings, int(counts[-1]), site.seconds)
    # The time follows the partition's limit, and has no bearing on the size.
    asked, given = (
        [each for each in listed if not each.startswith("--time=")]
        for listed in (earlier.request.options, options)
    )
    return earlier if asked == given else None


def _sized(settings: Settings, gpus: int, seconds: float) -> Site:
    workers = (gpus or 1) if settings.workers is None else settings.workers
    nodes = workers // (gpus or 1)
    interface = settings.slurm.interface or settings.worker_options.interface
    return Site(nodes, workers, seconds, job_request(settings.slurm, nodes, gpus, seconds, interface))


def run_preflight(settings: Settings, findings: Findings) -> Site | None:
    if findings.problems:  # The site would only be asked about a job that was not meant.
        return None
    return _Checks(settings, findings).run()


class _Checks:
    def __init__(self, settings: Settings, findings: Findings) -> None:
        self._settings = settings
        self._section = settings.slurm
        self._findings = findings
        self._warn = findings.warnings.append
        self._on_gpu = settings.gpu_mode != "none"
        self._needs_gpu_count = self._on_gpu and not self._section.gpus_per_node
        self._partitions: Sequence[Partition] = []

    def run(self) -> Site | None:
        if not self._on_gpu:
            self._findings.warnings += unused_on_cpu(self._settings.worker_options)
        if self._settings.workers == 0 or not (self._settings.preflight or self._needs_gpu_count):
            return self._size()
        try:
            return self._ask(Login(self._section.host))
        except LoginError as error:
            fix = "make `ssh HOST bash -lc sinfo` work with no prompt" if self._section.host else "set it"
            self._refuse(slurm_path("host"), str(error), fix)
        except ClusterError as error:
            self._refuse("daskup:slurm", str(error), "try again later; a job that runs is left alone")
        return None

    def _ask(self, login: Login) -> Site | None:
        everything, name = Slurm(login).partitions(), self._section.partition
        self._partitions = chosen(everything, name)
        site = None if self._needs_gpu_count and not self._partitions else self._size()
        # sinfo hides cloud nodes that are off, and some sites pick the partition themselves.
        if not self._partitions and (not site or Slurm(login).check(site.request.options)):
            what = f"sinfo shows no partition {name}" if name else "is not set, and the site has no default"
            known = ", ".join(sorted(each.name for each in everything))
            hidden = "; if sinfo does not show yours, set gpusPerNode" * self._needs_gpu_count
            self._refuse(_PARTITION, what, f"write one of: {known}{hidden}")
            return None
        if site and self._settings.preflight:
            self._check_job(login, site)
            self._check_surroundings(login, site.request)
        return replace(site, sized_through=login) if site and self._needs_gpu_count else site

    def _size(self) -> Site | None:
        section, wanted = self._section, self._settings.workers
        gpus = (section.gpus_per_node or 1) if self._on_gpu else 0
        if self._needs_gpu_count and self._partitions:
            nodes = fitting_nodes(self._partitions, section.constraint, section.gpu_type, 1)
            if not nodes:
                fix = (
                    "change it, gpuType or constraint; or set gpusPerNode if the site moves such jobs itself"
                )
                self._refuse(_PARTITION, f"has no node with such GPUs; {self._offer()}", fix)
                return None
            most = min(node.gpu_count(section.gpu_type) for node in nodes)
            # Every node of a job gets the same number.
            gpus = max(count for count in range(1, most + 1) if not (wanted or most) % count)
        return _sized(self._settings, gpus, self._seconds())

    def _seconds(self) -> float:
        wanted = self._settings.lifetime_seconds
        most = max((each.most_seconds or math.inf for each in self._partitions), default=math.inf)
        if wanted <= most:
            return wanted
        limit = f"partition {self._partitions[0].name} allows {format_duration(most)}"
        if self._settings.max_lifetime is None:
            self._warn(f"The {limit}, so the cluster ends after that.")
            return most
        if self._section.qos or self._section.reservation:
            self._warn(f"The {limit}. The job will not start unless its QOS or reservation lifts that.")
        elif self._settings.preflight:
            fix = f"write at most {format_duration(most)}, or change {_PARTITION}"
            self._refuse("daskup:maxLifetime", f"is too long: {limit}", fix)
        return wanted

    def _check_job(self, login: Login, site: Site) -> None:
        section, request = self._section, site.request
        fitting = fitting_nodes(self._partitions, section.constraint, section.gpu_type, request.gpus)
        if not (said := Slurm(login).check(request.options)):
            if not (fitting or section.cpus or section.exclusive):
                self._warn(
                    "The job gets the site's default CPUs and memory. Set daskup:slurm.cpus and memory."
                )
        # The stack's own job may be the one that uses up the user's allowance.
        elif "MaxSubmit" in said or sum(node.is_usable for node in fitting) < site.nodes <= len(fitting):
            self._warn(f"Slurm could not start such a job at present: {said}")
        else:
            fix = f"change what is asked for, which is `{' '.join(request.options)}`; {self._offer()}"
            self._refuse("daskup:slurm", f"Slurm refuses the job: {said}", fix)

    def _check_surroundings(self, login: Login, request: JobRequest) -> None:
        if login.host:
            if said := forwarding_refusal(login):
                self._warn(
                    f"{login.host} may not allow tunnels, and `up` then fails after its queueing: {said}"
                )
        elif request.gpus and not (request.setup or find_spec("dask_cuda")):
            what = "is empty, and the environment that daskup runs in has no RAPIDS"
            self._refuse(slurm_path("setup"), what, "activate one that has, or install daskup's gpu extra")

    def _offer(self) -> str:
        nodes = fitting_nodes(self._partitions, None, None, 0)
        kinds = sorted({f"{count} {kind or 'GPUs'}" for node in nodes for kind, count in node.gpus.items()})
        count = f"{len(nodes)} node{'s' * (len(nodes) != 1)}"
        return f"the partition has {count}, with {' or '.join(kinds) or 'no GPU'}"

    def _refuse(self, path: str, what: str, fix: str) -> None:
        self._findings.add([Problem(path, what, fix)])
