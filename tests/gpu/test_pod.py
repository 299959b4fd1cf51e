"""A pod's `dask` container, as a process on a real GPU whose size the plan does not know."""

import json
import subprocess
import sys
import time
from dataclasses import asdict

from daskup.backends.kubernetes.layout import Names
from daskup.infra.certificates import files_for_node
from daskup.k8s.nodes import Node
from daskup.k8s.pod.shared import NODE_FOLDER, RESULTS_FOLDER, PodFolder
from daskup.k8s.pod_archive import build_pod_archive
from daskup.k8s.site import Site
from daskup.node.archive import build_archive
from daskup.settings.hardware import ANY_GPU
from daskup.smoke.checks import run_smoke
from tests.testbeds.commands import environment, eventually

RUNNER = """
import sys
from pathlib import Path
from daskup.k8s.pod.runner import PodFolder, Runner
node, mounts = map(Path, sys.argv[1:])
sys.exit(Runner(PodFolder(node), "head", mounts, mounts).run())
"""


def test_the_pods_plan_runs_and_cudf_writes_partitioned_parquet(make_cluster, real_gpu, tmp_path):
    cluster = make_cluster(1, ANY_GPU, target="kubernetes")
    node = Node(cluster.settings, Site(1, ANY_GPU, "1", "12Gi"), Names("team", "127.0.0.1"), "head")
    folder = PodFolder(cluster.root / "head")
    folder.path.mkdir()
    (tmp_path / "bucket").mkdir()
    for name, text in node.files(files_for_node(cluster.tls, is_head=True), {}).items():
        here = text.replace(NODE_FOLDER, str(folder.path)).replace(RESULTS_FOLDER, str(tmp_path / "results"))
        (tmp_path / name).write_text(here)
    (tmp_path / "agent.zip").write_bytes(build_archive())
    (tmp_path / "pod.zip").write_bytes(build_pod_archive())
    folder.write_run(json.dumps({"startedAt": time.time(), "limits": asdict(node.plan.limits)}))
    assert "--rmm-maximum-pool-size=0.85" in node.plan.workers.arguments

    program = f"import sys; sys.path.insert(0, {str(tmp_path / 'pod.zip')!r})\n{RUNNER}"
    env = environment({"CUDA_VISIBLE_DEVICES": real_gpu.device})
    with subprocess.Popen([sys.executable, "-c", program, folder.path, tmp_path], env=env) as runner:
        try:
            eventually(lambda: folder.ready.exists() or runner.poll() is not None, 120)
            expected = cluster.connection.expected.model_copy(update={"bucket": f"file://{tmp_path}/bucket"})
            changes = {"address": node.plan.address, "expected": expected}
            checks = run_smoke(cluster.connection.model_copy(update=changes), 120).checks
        finally:
            runner.terminate()
    print(*checks, sep="\n")
    others = {check.name: check.status for check in checks if check.status != "pass"}
    assert set(others.values()) == {"skip"}
    assert others.keys() - {"cuml", "xgboost"} == {"network", "transfer"}
    assert runner.returncode == 0
