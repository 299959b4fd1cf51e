"""The parts of a preflight that no batch system changes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from daskup.backends.batch.request import JobRequest
from daskup.backends.batch.system import BatchSystem, Partition
from daskup.backends.shell.login import Login, LoginError
from daskup.backends.shell.tunnel import forwarding_refusal
from daskup.errors import ClusterError, Problem
from daskup.node.clocks import format_duration
from daskup.settings.model import Settings
from daskup.settings.parse import Findings
from daskup.settings.section import config_path


@dataclass(frozen=True)
class Site:
    nodes: int
    workers: int
    # The lifetime, or the site's limit where that is below the default one.
    seconds: float
    request: JobRequest
    # Where the number of GPUs on a node was read from the site, the system that it was read through.
    sized_through: BatchSystem | None = None


def size_of(settings: Settings, gpus: int) -> tuple[int, int]:
    """The nodes and the workers of the first job, with so many GPUs on each node."""
    workers = (gpus or 1) if settings.workers is None else settings.workers
    return workers // (gpus or 1), workers


def gpus_for(settings: Settings, most: int) -> int:
    """Every node of a job gets the same number."""
    return max(count for count in range(1, most + 1) if not (settings.workers or most) % count)


def ask_site(
    settings: Settings, host: str | None, probe: str, ask: Callable[[Login], Site | None], findings: Findings
) -> Site | None:
    """`probe` is a command with which a person can try the login."""
    try:
        return ask(Login(host))
    except LoginError as error:
        fix = f"make `ssh HOST bash -lc {probe}` work with no prompt" if host else "set it"
        findings.add([Problem(config_path(settings.target, "host"), str(error), fix)])
    except ClusterError as error:
        fix = "try again later; a job that runs is left alone"
        findings.add([Problem(config_path(settings.target), str(error), fix)])
    return None


def allowed_seconds(
    settings: Settings, partitions: Sequence[Partition], key: str, lifted_by: str, findings: Findings
) -> float:
    """`key` is the setting that names them. `lifted_by` names what may lift their limit, if anything does."""
    wanted = settings.lifetime_seconds
    most = max((each.most_seconds or math.inf for each in partitions), default=math.inf)
    if wanted <= most:
        return wanted
    limit = f"{key} {partitions[0].name} allows {format_duration(most)}"
    if settings.max_lifetime is None:
        findings.warnings.append(f"The {limit}, so the cluster ends after that.")
        return most
    if lifted_by:
        findings.warnings.append(f"The {limit}. The job will not start unless {lifted_by} lifts that.")
    elif settings.preflight:
        fix = f"write at most {format_duration(most)}, or change {config_path(settings.target, key)}"
        findings.add([Problem("daskup:maxLifetime", f"is too long: {limit}", fix)])
    return wanted


def check_surroundings(settings: Settings, login: Login, request: JobRequest, findings: Findings) -> None:
    if login.host:
        if said := forwarding_refusal(login):
            findings.warnings.append(
                f"{login.host} may not allow tunnels, and `up` then fails after its queueing: {said}"
            )
    elif request.gpus and not (request.setup or find_spec("dask_cuda")):
        what = "is empty, and the environment that daskup runs in has no RAPIDS"
        fix = "activate one that has, or install daskup's gpu extra"
        findings.add([Problem(config_path(settings.target, "setup"), what, fix)])
