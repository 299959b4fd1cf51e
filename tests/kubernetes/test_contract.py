from tests.contract import work_is_kept
from tests.testbeds.team import volumes


def test_work_is_kept(stack, kube):
    def read_kept(outputs, name):
        (claim,) = kube.get("pvc", namespace=outputs["namespace"])
        assert kube.get("deployments", namespace=outputs["namespace"]) == []
        path = volumes.folder(kube, claim["spec"]["volumeName"]) / name
        return path.read_bytes() if path.exists() else None

    assert "kubectl delete pvc" in work_is_kept.check(stack, read_kept)
