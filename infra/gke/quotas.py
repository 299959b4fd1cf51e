"""Holds the nodes and the homes against Compute Engine's quotas.

What is in use is not held against a quota, since that may be this very cluster's.
"""

from collections import Counter
from collections.abc import Mapping

from daskup.backends.gke.machines import LOCAL_SSD_GIB
from daskup.backends.gke.settings import gke_path
from daskup.errors import Problem
from daskup.infra.gke import sizing
from daskup.infra.gke.google_api import Google
from daskup.infra.gke.sizing import Pool
from daskup.settings.model import Settings
from daskup.settings.parse import Findings
from daskup.settings.scaling import path_of_ceiling

# By family. Machines with built-in GPUs draw on no quota for CPUs.
_CPU_QUOTAS = {"n1": "CPUS", "custom": "CPUS", "e2": "CPUS", "n2": "N2_CPUS", "n2d": "N2D_CPUS"}
# Balanced disks count as SSDs.
_DISKS, _LOCAL_DISKS = "SSD_TOTAL_GB", "LOCAL_SSD_TOTAL_GB"
_HUB_DATABASE_GIB = 1
_ASK = "ask for more under IAM & Admin > Quotas"


def check_quotas(
    google: Google, settings: Settings, project: str, region: str, pools: list[Pool], findings: Findings
) -> None:
    quotas = {
        quota["metric"]: quota
        for path in ("", f"/regions/{region}")
        for quota in google.get("compute", f"compute/v1/projects/{project}{path}").get("quotas", [])
    }
    limits = {metric: each["limit"] for metric, each in quotas.items() if each["limit"] >= 0}
    if (accelerator := pools[0].accelerator) and accelerator.quota not in quotas:
        findings.warnings.append(
            f"Could not check the quota for {accelerator.name} in {region}, and went on."
        )
    at_start = {sizing.SYSTEM_POOL: 1} | sizing.nodes_in_use(pools, sizing.workers_of(settings))
    least, most = (_needs(settings, each, limits) for each in (at_start, sizing.most_nodes(settings, pools)))
    if (hub := settings.jupyterhub).enabled:
        least[_DISKS] += _HUB_DATABASE_GIB
        most[_DISKS] += _HUB_DATABASE_GIB + hub.home_size * len(hub.people)

    count_path = (
        "daskup:maxGpus" if settings.max_gpus or settings.has_hub_or_gateway else path_of_ceiling(settings)
    )
    for metric, amount in most.items():
        if amount <= limits.get(metric, amount):
            continue
        where = "the project" if metric.endswith("_ALL_REGIONS") else region
        quota = f"the quota {metric} of {where} is {limits[metric]:g}"
        unit = "GPUs" if "GPUS" in metric else "vCPUs" if "CPUS" in metric else "GB of disk"
        if unit == "GPUs":
            fix = f"{_ASK}, or lower it or {gke_path('gpus_per_node')}"
            findings.add([Problem(count_path, f"the nodes can have {amount} GPUs, and {quota}", fix)])
        elif least[metric] > limits[metric]:
            fix = f"{_ASK}, or lower it or {gke_path('disk_size' if metric == _DISKS else 'machine_type')}"
            what = f"the nodes need {least[metric]} {unit}, and {quota}"
            findings.add([Problem("daskup:workers", what, fix, (gke_path("machine_type"),))])
        else:
            findings.warnings.append(
                f"The stack can grow to {amount} {unit}, and {quota}. Past that, pods wait; {_ASK}."
            )
    if (
        not settings.gke.network
        and "NETWORKS" in limits
        and quotas["NETWORKS"]["usage"] >= limits["NETWORKS"]
    ):
        findings.warnings.append(
            f"The project has all {limits['NETWORKS']:g} networks of its quota NETWORKS. Unless this stack's "
            f"is among them, `up` fails; set {gke_path('network')}, or {_ASK}."
        )


def _needs(settings: Settings, nodes: Mapping[Pool, int], limits: Mapping[str, float]) -> Counter[str]:
    needs: Counter[str] = Counter()
    for pool, count in nodes.items():
        machine = pool.machine
        regional = [(_LOCAL_DISKS, "PREEMPTIBLE_LOCAL_SSD_GB", machine.local_ssds * LOCAL_SSD_GIB)]
        needs[_DISKS] += count * sizing.disk_of(pool, settings)
        if pool.accelerator:
            needs["GPUS_ALL_REGIONS"] += count * pool.pods_per_node
            if metric := pool.accelerator.quota:
                regional.append((metric, f"PREEMPTIBLE_{metric}", pool.pods_per_node))
        if metric := _CPU_QUOTAS.get(machine.family):
            needs["CPUS_ALL_REGIONS"] += count * machine.vcpus
            regional.append((metric, "PREEMPTIBLE_CPUS", machine.vcpus))
        for ordinary, for_spot, amount in regional:
            # Spot draws on the ordinary quota unless the project has one for it.
            needs[for_spot if pool.spot and limits.get(for_spot) else ordinary] += count * amount
    return needs
