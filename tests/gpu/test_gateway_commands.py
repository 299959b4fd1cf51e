"""What Gateway's pods run, as processes on a real GPU."""

from daskup.smoke.checks import run_smoke
from tests.testbeds.team.gateway_pods import as_processes, team_on_gke


def test_smoke_passes(make_cluster, real_gpu, tmp_path):
    env = {"CUDA_VISIBLE_DEVICES": real_gpu.device}
    with as_processes(team_on_gke(), make_cluster(1).connection, tmp_path, env) as connection:
        checks = run_smoke(connection, 120).checks
    print(*checks, sep="\n")
    others = {check.name: check.status for check in checks if check.status != "pass"}
    assert set(others.values()) == {"skip"}
    assert others.keys() - {"cuml", "xgboost"} == {"network", "transfer", "bucket"}
