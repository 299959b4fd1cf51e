import json
from dataclasses import asdict

from daskup.backends.kubernetes.layout import RUN_ANNOTATION, Names
from daskup.k8s.pod import workers_deployment
from daskup.node.spec import Limits
from daskup.node.state import Size


def test_pods_that_retire_in_turn_end_in_turn_and_never_hold_up_growth(monkeypatch):
    run = {"startedAt": 1, "limits": asdict(Limits(1, 900, None, None, max_workers=9, fixed_workers=1))}
    workers = {"spec": {"replicas": 4}, "status": {}}
    deployment = workers | {"metadata": {"annotations": {RUN_ANNOTATION: json.dumps(run)}}}
    resizer = workers_deployment.WorkersDeployment(
        Names("team", "dask"),
        lambda _, patch=None: deployment["spec"].update(patch["spec"]) if patch else deployment,
    )

    def at(second, ready, nodes, released):
        monkeypatch.setattr(workers_deployment.time, "monotonic", lambda: second)
        workers["status"]["readyReplicas"] = ready
        return resizer.resize(Size(nodes, [], list(released))), workers["spec"]["replicas"]

    assert at(0, ready=4, nodes=3, released="a") == (False, 4)
    assert at(13, ready=4, nodes=2, released="ab") == (False, 4)
    assert at(19, ready=3, nodes=2, released="ab") == (False, 3)
    assert at(32, ready=2, nodes=2, released="b") == (True, 2)
    assert at(33, ready=2, nodes=6, released="c") == (True, 6)
