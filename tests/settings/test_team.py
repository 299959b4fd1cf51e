import pytest

from daskup.infra.gke import sizing
from daskup.infra.kubernetes.hub_preflight import check_hub
from daskup.settings.parse import parse_settings

ON = {"enabled": True}
HUB = ON | {"users": ["ada"]}
HOST = HUB | {"publicHost": "hub.example.com"}
TOLERATIONS = {"tolerations": [{"key": "a", "operator": "Exists"}]}


def checked(**raw):
    settings, findings = parse_settings({"target": "gke", "workers": 0, **raw})
    pools = sizing.pools_of(settings)
    site = sizing.site_of(settings, pools)
    check_hub(settings, site, findings)
    findings.add(sizing.size_problems(settings, site, pools[0].machine))
    return settings, findings


def gateway_values(**values):
    return {"gateway": ON | {"values": values}}


def hub_values(**values):
    return {"jupyterhub": HUB | {"values": values}}


@pytest.mark.parametrize(
    ("raw", "path", "words"),
    [
        ({"target": "slurm", "gateway": ON}, "gateway", "does not apply"),
        ({"gateway": {"maxWorkers": 2}}, "gateway", "gateway.enabled"),
        ({"gateway": True}, "gateway", "is not a map"),
        ({"gateway": ON, "maxGpus": 1}, "maxGpus", "write 2"),
        ({"gateway": ON | {"maxWorkers": 4}}, "maxGpus", "write 5"),
        ({"gateway": ON | {"commandWorkers": 4}}, "gateway.commandWorkers", "above the 3"),
        ({"gateway": ON | {"sizes": {"big": {"memory": "900Gi"}}}}, "gateway.sizes.big", "has"),
        ({"gateway": ON | {"sizes": {"big": {"gpu": 2}}}}, "gateway.sizes", "in big"),
        ({"gateway": ON | {"users": ["daskup-jobs"]}}, "gateway.users", "reserved"),
        (
            {"gateway": ON | {"images": {"new": "a:cuda13"}}, "gke": {"driverVersion": "default"}},
            "gke.driverVersion",
            "R580",
        ),
        ({"jupyterhub": ON}, "jupyterhub.users", "nobody could log in"),
        ({"jupyterhub": ON | {"users": ["a b"]}}, "jupyterhub.users", "is not a user's name"),
        ({"jupyterhub": HOST}, "jupyterhub.publicHost", "needs HTTPS"),
        ({"jupyterhub": HUB | {"letsEncryptEmail": "a@b.c"}}, "jupyterhub.letsEncryptEmail", "no effect"),
        (
            {"jupyterhub": HOST | {"letsEncryptEmail": "a@b.c", "allowedCidrs": ["203.0.113.0/24"]}},
            "jupyterhub.allowedCidrs",
            "Let's Encrypt",
        ),
        (
            {"jupyterhub": HUB | {"oauth": {"provider": "github", "clientId": "a"}}},
            "jupyterhub.oauth.clientSecret",
            "is needed",
        ),
        (
            gateway_values(gateway={"worker": {"extraPodConfig": TOLERATIONS}}),
            "gateway.values.gateway.worker",
            "move it under gateway.backend",
        ),
        (
            gateway_values(gateway={"backend": {"worker": {"extraContainerConfig": TOLERATIONS}}}),
            "gateway.values.gateway.backend.worker.extraContainerConfig.tolerations",
            "move it under gateway.backend.worker.extraPodConfig",
        ),
        (gateway_values(traefik={"replica": 2}), "gateway.values.traefik.replica", "did you mean replicas?"),
        (gateway_values(**{"traefik.replicas": 2}), "gateway.values.traefik.replicas", "a line of its own"),
        (
            gateway_values(traefik={"service": {"type": "LoadBalancer"}}),
            "gateway.values.traefik.service.type",
            "no HTTPS",
        ),
        (gateway_values(traefik=None), "gateway.values.traefik", "is not a map"),
        (
            gateway_values(gateway={"auth": {"type": "simple"}}),
            "gateway.values.gateway.auth",
            "gateway.users",
        ),
        (hub_values(jupyterhub={}), "jupyterhub.values.jupyterhub", "the values here are"),
        (hub_values(hub={"profileList": []}), "jupyterhub.values.hub.profileList", "under singleuser"),
        (
            hub_values(hub={"config": {"JupyterHub": {"authenticator_class": "dummy"}}}),
            "jupyterhub.values.hub.config.JupyterHub.authenticator_class",
            "jupyterhub.users",
        ),
        (
            {"jupyterhub": HOST | {"values": {"ingress": {"enabled": True}}}},
            "jupyterhub.values.ingress",
            "no HTTPS",
        ),
    ],
)
def test_a_mistake_is_named_with_its_fix(raw, path, words):
    (problem,) = checked(**raw)[1].problems
    assert problem.path == f"daskup:{path}"
    assert words in str(problem)


def test_a_bad_secret_is_not_shown():
    _, findings = checked(jupyterhub=HOST | {"tlsKey": "hunter2", "oauth": {"clientSecret": 12345}})
    said = " ".join(map(str, findings.problems))
    assert "tlsKey: is not a key" in said
    assert "hunter2" not in said
    assert "12345" not in said


@pytest.mark.parametrize(
    ("raw", "nodes"),
    [
        ({"gateway": ON}, [2]),
        ({"jupyterhub": HUB, "workers": 2}, [3]),
        ({"gateway": ON, "maxGpus": 9}, [5]),
        ({"gateway": ON, "gke": {"spot": True, "gpuType": "l4"}}, [3, 4]),
        ({"gateway": ON | {"maxWorkers": 7}, "gpu": "none"}, [8]),
        ({"gateway": {"enabled": False, "maxWorkers": 9}}, [1]),
    ],
)
def test_the_pools_have_room_for_max_gpus(raw, nodes):
    settings, findings = checked(**raw)
    assert findings.problems == []
    assert [pool.most_nodes for pool in sizing.pools_of(settings)] == nodes
