"""The pools that stand in when the first choice is sold out, and the order in which GKE tries them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from daskup.backends.gke import machines as gke_machines
from daskup.infra.gke.sizing import POOL_LABEL, Pool, pools_of
from daskup.k8s.site import Site
from daskup.k8s.templates import Manifest
from daskup.settings.model import Settings
from daskup.settings.values import PREFER

CLASS_LABEL = "cloud.google.com/compute-class"


def fallback_pools(settings: Settings, other_zones: Callable[[Pool], tuple[str, ...]]) -> list[Pool]:
    """All that stand in for `pools_of`, in order: the other types, then on demand, then the other zones."""
    gke = settings.gke
    pools = [pool for choice in gke.choices() for pool in pools_of(settings, choice)]
    if gke.spot == PREFER:
        pools += [
            replace(each, spot=False)
            for each in pools
            if each.spot and not gke_machines.needs_spot(each.machine)
        ]
    # Homes are disks of one zone.
    if (len(gke.gpu_type) > 1 or gke.spot == PREFER) and not settings.jupyterhub.enabled:
        pools += [replace(each, zones=zones) for each in pools if (zones := other_zones(each))]
    ranks = Counter[str]()
    ranked = []
    for pool in pools:
        ranked.append(replace(pool, rank=ranks[pool.role]))
        ranks[pool.role] += 1
    return [pool for pool in ranked if pool.rank]


def with_compute_classes(site: Site, cluster: str, pools: list[Pool], fallbacks: list[Pool]) -> Site:
    """A pod that selects a ComputeClass gets the first of its pools that has room."""

    def selector(role: str) -> dict[str, str]:
        has_class = any(pool.role == role for pool in fallbacks)
        return {POOL_LABEL: role, **({CLASS_LABEL: f"{cluster}-{role}"} if has_class else {})}

    toleration = {"key": CLASS_LABEL, "operator": "Exists", "effect": "NoSchedule"}
    return replace(
        site,
        head_selector=selector(pools[-1].role),
        worker_selector=selector(pools[0].role),
        tolerations=(*site.tolerations, *[toleration] * bool(fallbacks)),
    )


def compute_classes(cluster: str, pools: list[Pool], fallbacks: list[Pool]) -> dict[str, Manifest]:
    classes = {}
    for role in dict.fromkeys(pool.role for pool in fallbacks):
        order = [{"nodepools": [pool.name]} for pool in (*pools, *fallbacks) if pool.role == role]
        classes[f"class-{role}"] = {
            "apiVersion": "cloud.google.com/v1",
            "kind": "ComputeClass",
            "metadata": {"name": f"{cluster}-{role}"},
            # With no `activeMigration`, a running pod is never moved to a better pool.
            "spec": {"priorities": order, "whenUnsatisfiable": "DoNotScaleUp"},
        }
    return classes
