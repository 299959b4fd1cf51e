"""The node pools and the pods' sizes that follow from the settings."""

from collections.abc import Iterator
from dataclasses import dataclass

from daskup import release
from daskup.errors import Problem
from daskup.k8s.site import Site
from daskup.settings import Settings, gke_machines
from daskup.settings.gke import gke_path
from daskup.settings.gke_machines import Accelerator, Machine
from daskup.settings.kubernetes import kubernetes_path
from daskup.settings.pod_values import amount_of

POOL_LABEL = "daskup/pool"
CPU_TAINT = "daskup/workers"
_KEEPER_MEMORY = 2**26
_LEAST_MEMORY = 2**30


@dataclass(frozen=True)
class Pool:
    role: str  # workers, or head
    machine: Machine
    accelerator: Accelerator | None
    pods_per_node: int
    most_nodes: int
    spot: bool

    @property
    def gpus(self) -> int:
        return self.most_nodes * self.pods_per_node if self.accelerator else 0


def pools_of(settings: Settings) -> list[Pool]:
    """The workers' comes first. It holds the head too, unless it is spot."""
    gke, on_gpu = settings.gke, settings.gpu_mode != "none"
    machine, per_node = gke.machine(on_gpu), gke.workers_per_node(on_gpu)
    accelerator = machine.accelerator if on_gpu else None
    pods = (settings.max_gpus or workers_of(settings)) - gke.spot
    pools = [Pool("workers", machine, accelerator, per_node, max(1, -(-pods // per_node)), gke.spot)]
    if gke.spot:
        own = gke_machines.machine_for_head(machine) if accelerator else machine
        pools.append(Pool("head", own, accelerator, min(own.gpu_counts) if accelerator else 1, 1, spot=False))
    return pools


def workers_of(settings: Settings) -> int:
    on_gpu = settings.gpu_mode != "none"
    per_node = min(settings.gke.workers_per_node(on_gpu), settings.max_gpus or 16)
    return per_node if settings.workers is None else settings.workers


def site_of(settings: Settings, pools: list[Pool]) -> Site:
    rooms = [
        [each / pool.pods_per_node for each in gke_machines.room_for_pods(pool.machine)] for pool in pools
    ]
    cpu, memory = map(min, zip(*rooms, strict=True))
    accelerator = pools[0].accelerator
    return Site(
        workers=workers_of(settings),
        gpu=accelerator.model if accelerator else None,
        cpu=f"{int(cpu * 10) * 100}m",
        memory=f"{max(0, int(memory) - _KEEPER_MEMORY) // 2**20}Mi",
        head_selector={POOL_LABEL: pools[-1].role},
        worker_selector={POOL_LABEL: pools[0].role},
        tolerations=()
        if accelerator
        else ({"key": CPU_TAINT, "operator": "Exists", "effect": "NoSchedule"},),
        # Without it, gcsfs goes on as nobody if the identity is a moment late.
        env={"FSSPEC_GS_TOKEN": "google_default"},
        packages={"gcsfs": f"gcsfs=={release.pinned('gcsfs')}.*"},
    )


def size_problems(settings: Settings, site: Site, machine: Machine) -> Iterator[Problem]:
    machine_path = gke_path("machine_type")
    if amount_of(site.memory) < _LEAST_MEMORY:
        yield Problem(
            machine_path, f"{machine.name} leaves each worker under 1GiB", "write one with more memory"
        )
        return
    requests = site.resources(settings.kubernetes.resources)["requests"]
    for name, room in (("cpu", site.cpu), ("memory", site.memory)):
        if amount_of(requests[name]) > amount_of(room):
            what = f"asks for {requests[name]} of {name}, and {machine.name} has {room} for each worker"
            fix = f"lower it, or change {machine_path}"
            yield Problem(kubernetes_path("resources"), what, fix, (machine_path,))
