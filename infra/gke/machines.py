"""The GKE cluster and its node pools."""

import json
from dataclasses import astuple
from typing import Any

from pulumi_gcp import container

from daskup.infra.gke.fallback import CLASS_LABEL
from daskup.infra.gke.network import Network
from daskup.infra.gke.rights import Account
from daskup.infra.gke.scope import Scope
from daskup.infra.gke.sizing import CPU_TAINT, POOL_LABEL, SYSTEM_DISK_GIB, SYSTEM_POOL, Pool

_EVERYWHERE = ("0.0.0.0/0",)


def build_cluster(scope: Scope, network: Network, nodes: Account) -> Any:
    # Given no list, the provider would keep the one that it had before.
    allowed = [{"cidr_block": cidr} for cidr in scope.gke.authorized_networks or _EVERYWHERE]
    window = scope.gke.maintenance_window
    return scope.make(
        container.Cluster,
        "gke",
        [*network.needed, *nodes.grants],
        # That is the first pool's, which is gone. Left in view, it would replace the cluster.
        {"ignore_changes": ["nodeConfig"]},
        name=scope.cluster,
        project=scope.preflight.project,
        location=scope.preflight.zone,
        # It is read from the state, so it has to be off from the first `up`.
        deletion_protection=False,
        remove_default_node_pool=True,
        initial_node_count=1,
        node_config=_node_config(scope, nodes, SYSTEM_POOL.machine.name, SYSTEM_DISK_GIB),
        release_channel={"channel": "REGULAR"},
        maintenance_policy={"recurring_window": window.as_recurring()} if window else None,
        network=network.vpc,
        subnetwork=network.subnet,
        ip_allocation_policy=network.ranges,
        private_cluster_config={"enable_private_nodes": True},
        master_authorized_networks_config={"cidr_blocks": allowed},
        # This dataplane always enforces network policies.
        datapath_provider="ADVANCED_DATAPATH",
        workload_identity_config={"workload_pool": f"{scope.preflight.project}.svc.id.goog"},
        # Gives idle GPU nodes back sooner.
        cluster_autoscaling={"autoscaling_profile": "OPTIMIZE_UTILIZATION"},
        resource_labels=scope.labels,
    )


def system_pool(scope: Scope, cluster: Any, nodes: Account) -> Any:
    return _pool(
        scope,
        "system",
        cluster,
        [],
        initial_node_count=1,
        autoscaling={"total_min_node_count": 1, "total_max_node_count": SYSTEM_POOL.most_nodes},
        node_config=_node_config(scope, nodes, SYSTEM_POOL.machine.name, SYSTEM_DISK_GIB),
    )


def dask_pool(scope: Scope, cluster: Any, nodes: Account, pool: Pool, system: Any) -> Any:
    gke = scope.gke
    config: dict[str, Any] = _node_config(scope, nodes, pool.machine.name, gke.disk_size) | {
        "spot": pool.spot,
        "labels": {POOL_LABEL: pool.role},
        "gcfs_config": {"enabled": gke.image_streaming},
    }
    if pool.accelerator:
        # Left out, GKE would install its default, and our DaemonSet would find a driver there.
        driver = gke.driver_version.upper() if gke.driver == "managed" else "INSTALLATION_DISABLED"
        config["guest_accelerators"] = [
            {
                "type": pool.accelerator.name,
                "count": pool.pods_per_node,
                "gpu_driver_installation_config": {"gpu_driver_version": driver},
            }
        ]
    else:
        config["taints"] = [{"key": CPU_TAINT, "value": "present", "effect": "NO_SCHEDULE"}]
    if any(each.role == pool.role for each in scope.preflight.fallbacks):
        config["labels"][CLASS_LABEL] = name = f"{scope.cluster}-{pool.role}"
        config.setdefault("taints", []).append({"key": CLASS_LABEL, "value": name, "effect": "NO_SCHEDULE"})
    if pool.machine.local_ssds:
        config["ephemeral_storage_local_ssd_config"] = {"local_ssd_count": pool.machine.local_ssds}
    if pool.machine.name.startswith("a3-"):
        config["gvnic"] = {"enabled": True}
    return _pool(
        scope,
        pool.name,
        cluster,
        [system],  # GKE taints GPU nodes only if another pool was there first.
        initial_node_count=0,
        node_locations=list(pool.zones) or None,
        autoscaling={
            "total_min_node_count": 0,
            "total_max_node_count": pool.most_nodes,
            "location_policy": "ANY",
        },
        # An upgrade must not need a spare GPU.
        upgrade_settings={"max_surge": 0, "max_unavailable": 1},
        node_config=config,
    )


def describe_nodes(scope: Scope) -> str:
    """Text that changes when GKE would replace the nodes under Dask's pods. A pool's size is not in it."""
    gke = scope.gke
    pools = [
        [
            pool.role,
            pool.machine.name,
            pool.accelerator and pool.accelerator.name,
            pool.pods_per_node,
            pool.spot,
            *pool.zones,
        ]
        for pool in (*scope.preflight.pools, *scope.preflight.fallbacks)
    ]
    driver = gke.driver_version if gke.driver == "managed" else None
    place = scope.preflight
    network = [astuple(place.network)] if place.network else []
    return json.dumps(
        [place.project, place.zone, pools, gke.disk_size, gke.image_streaming, driver, *network]
    )


def _pool(scope: Scope, name: str, cluster: Any, after: list[Any], **arguments: Any) -> Any:
    return scope.make(
        container.NodePool,
        f"pool-{name}",
        after,
        # A resize by hand changes that count, and a change in it replaces the pool.
        {"ignore_changes": ["initialNodeCount"], "delete_before_replace": True},
        name=name,
        project=scope.preflight.project,
        cluster=cluster.id,
        location=scope.preflight.zone,
        management={"auto_repair": True, "auto_upgrade": True},
        **arguments,
    )


def _node_config(scope: Scope, nodes: Account, machine: str, disk_gib: int) -> dict[str, Any]:
    return {
        "machine_type": machine,
        "image_type": "COS_CONTAINERD",
        "disk_type": "pd-balanced",
        "disk_size_gb": disk_gib,
        "service_account": nodes.email,
        # The account's roles set the limits. With no scope, the driver cannot be downloaded.
        "oauth_scopes": ["https://www.googleapis.com/auth/cloud-platform"],
        "workload_metadata_config": {"mode": "GKE_METADATA"},
    }
