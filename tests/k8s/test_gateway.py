"""Our values, through Gateway's own configuration and pod builder."""

import asyncio
import json
import re

import pytest
from dask_gateway_server.backends.base import PublicException
from dask_gateway_server.models import Cluster, ClusterStatus

import daskup
from daskup import release
from daskup.k8s.hub import launch
from daskup.k8s.hub.gateway import gateway_values
from daskup.k8s.templates import FOLDER
from daskup.smoke.checks import run_smoke
from tests.testbeds.daily import visit
from tests.testbeds.gpus import gpu, pretend
from tests.testbeds.team.gateway_pods import (
    ON,
    as_processes,
    built_pods,
    cluster_config,
    config_over_base,
    team_on_gke,
)

GPU_TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
SHUFFLE_METHOD = """
import dask, distributed
distributed.Client()
print(dask.config.get("dataframe.shuffle.method"))
"""


def container_of(pod):
    (container,) = pod["spec"]["containers"]
    return container


def told_route(config, key, **changes):
    """To the dashboard of a running cluster, as Gateway's API tells it to the owner."""
    backend = config.DaskGateway.backend_class(config=config)
    running = {"status": ClusterStatus.RUNNING, "dashboard_address": "http://one", "tls_key": key.encode()}
    cluster = Cluster("team.one", "ada", "", {}, dict(cluster_config(config)) | changes, **running)
    backend.clusters = {cluster.name: cluster}
    found = [asyncio.run(backend.get_cluster(cluster.name)), *asyncio.run(backend.list_clusters())]
    one, listed = (each.to_dict()["dashboard_route"] for each in found)
    assert one.count("/") == listed.count("/")
    return one


def test_a_cluster_from_before_the_guard_keeps_its_link(tmp_path):
    config = config_over_base(team_on_gke(), tmp_path)
    assert told_route(config, "key", scheduler_cmd=["python"]) == "/clusters/team.one/status"


def test_scheduler_and_workers_get_a_gpu_the_driver_real_memory_and_the_bucket_account(tmp_path):
    team = team_on_gke(gke={"spot": True, "gpuType": "l4"})
    config = config_over_base(team, tmp_path)
    for pod, pool in zip(built_pods(config), ("head", "workers"), strict=True):
        container, spec = container_of(pod), pod["spec"]
        assert container["image"] == release.default_image()
        assert "command" not in container
        assert container["resources"]["limits"]["nvidia.com/gpu"] == "1"
        assert int(container["resources"]["limits"]["memory"]) > 20 * 2**30
        env = {each["name"]: each.get("value") for each in container["env"]}
        assert env["LD_LIBRARY_PATH"].startswith("/usr/local/nvidia/lib64:")
        assert (spec["tolerations"], spec["nodeSelector"]) == ([GPU_TOLERATION], {"daskup/pool": pool})
        assert (spec["serviceAccountName"], spec["automountServiceAccountToken"]) == (
            team.names.cluster,
            False,
        )
        assert spec.get("activeDeadlineSeconds") == (12 * 3600 if pool == "head" else None)
    cluster = cluster_config(config)
    assert (cluster.idle_timeout, cluster.cluster_max_workers) == (1800, 3)


def test_people_choose_among_the_listed_images_and_sizes(tmp_path):
    image = "registry.example.com:5000/ml@sha256:" + "ab" * 32
    gateway = ON | {"images": {"default": image, "ml": "team/ml"}, "sizes": {"small": {"memory": "4Gi"}}}
    config = config_over_base(team_on_gke(gateway=gateway), tmp_path)
    assert container_of(built_pods(config)[1])["image"] == image
    scheduler, worker = map(container_of, built_pods(config, image="ml", size="small"))
    assert scheduler["image"] == worker["image"] == "team/ml"
    assert int(worker["resources"]["limits"]["memory"]) == 4 * 2**30
    assert f"--last=--memory-limit={int(4096 * 0.95) * 2**20}" in worker["args"]
    for free_text in ({"image": "anyone/anything"}, {"size": "huge"}, {"worker_memory": "1T"}):
        with pytest.raises(PublicException):
            built_pods(config, **free_text)


def test_given_tolerations_reach_the_pod_beside_ours(tmp_path):
    theirs = {"key": "team", "operator": "Exists"}
    backend = {"worker": {"extraPodConfig": {"tolerations": [theirs]}}}
    values = {"gateway": {"backend": backend, "extraConfig": "c.KubeClusterConfig.adaptive_period = 9"}}
    config = config_over_base(team_on_gke(gateway=ON | {"values": values}), tmp_path)
    assert built_pods(config)[1]["spec"]["tolerations"] == [GPU_TOLERATION, theirs]
    assert (cluster_config(config).adaptive_period, cluster_config(config).idle_timeout) == (9, 1800)


def test_secrets_stay_out_of_the_values_which_the_chart_puts_in_a_config_map():
    team = team_on_gke(
        env={"TOKEN": "hunter2"}, dask={"my.key": "hunter3"}, packages=["x @ https://hunter4@a/b"]
    )
    assert "hunter" not in json.dumps(gateway_values(team, "digest"))
    assert len(set(re.findall(r"hunter\d", json.dumps(team.launch_files(team.plan().dask, {}))))) == 3


def test_kubernetes_does_not_expand_the_users_text(tmp_path):
    config = config_over_base(team_on_gke(workerOptions={"localDirectory": "/a/$(HOME)"}), tmp_path)
    assert "--local-directory=/a/$$(HOME)" in container_of(built_pods(config)[1])["args"]


@pytest.mark.skipif("sys.platform != 'linux'", reason="Dask-CUDA runs on Linux only")
@pytest.mark.long
def test_the_gpu_commands_start_with_all_that_gateway_appends(make_cluster, tmp_path):
    """The stock commands no longer exist, and the empty word after --host must arrive."""
    team = team_on_gke(transport="ucx", workerOptions={"enableNvlink": True, "rmmPoolSize": 0.5})
    assert "" in container_of(built_pods(config_over_base(team, tmp_path))[0])["args"]
    with as_processes(team, make_cluster(1).connection, tmp_path, pretend(gpu(0))) as connection:
        checks = {check.name: check for check in run_smoke(connection, 120).checks}
        script = tmp_path / "job.py"
        script.write_text(SHUFFLE_METHOD)
        assert daskup.run(script, outputs=connection.to_output()).stdout == "tasks\n"
        # Traefik takes the cluster's prefix off.
        route = told_route(config_over_base(team, tmp_path), connection.credentials.key)
        health = route.removeprefix("/clusters/team.one").replace("/status", "/health")
        assert [visit(f"http://127.0.0.1:8787{path}")[0] for path in (health, "/health")] == [200, 403]
    assert [name for name, check in checks.items() if check.status != "pass"] == [
        "network",
        "transfer",
        "bucket",
        "polars",
        "cuml",
        "xgboost",
    ]
    assert "driver 580.0.pretend" in checks["gpus"].detail


def test_the_dockerfile_has_the_versions_that_pods_would_install():
    dockerfile = (FOLDER.parent / "image/Dockerfile").read_text()
    files = team_on_gke().launch_files({}, {})
    wanted = json.loads(files[launch.LAUNCH_FILE])["packages"]["notebook"]["ifMissing"].values()
    assert sorted(re.findall(r'"(\S+==\S+)"', dockerfile)) == sorted(wanted)
    assert f"ARG BASE={release.default_image()}\n" in dockerfile
