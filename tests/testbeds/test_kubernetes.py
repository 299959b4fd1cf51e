import socket
from contextlib import closing

import pytest

from tests.testbeds.docker.engine import require_private_network
from tests.testbeds.docker.image import BANNER, OTHER_TAG, TAG, UID
from tests.testbeds.downloads import require
from tests.testbeds.kubernetes.cluster import GPU, Kubernetes
from tests.testbeds.kubernetes.tools import READY

RELAY = """
import os, socket, sys, time, urllib.request
while True:
    try:
        urllib.request.urlopen("http://web.default.svc", timeout=1)
        break
    except OSError:
        time.sleep(0.1)
with socket.create_connection((sys.argv[1], int(sys.argv[2]))) as test:
    test.sendall(f"{os.getuid()} {os.environ['THROUGH_ENTRYPOINT']}".encode())
"""
SERVICE = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"name": "web"},
    "spec": {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8000}]},
}


def pod(name, image, *arguments):
    container = {
        "name": name,
        "image": image,
        "args": ["python", *map(str, arguments)],
        "resources": {"limits": {"cpu": "8", "memory": "64Gi", GPU: "1"}},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": UID,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    spec = {"containers": [container], "restartPolicy": "Never"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": spec,
    }


@pytest.mark.long
def test_a_pod_reaches_a_service_and_the_test_but_the_test_reaches_neither(tmp_path):
    require(READY)
    with closing(Kubernetes(tmp_path)) as cluster, socket.create_server((cluster.host_address, 0)) as server:
        cluster.set_gpus(2)
        relay = pod("relay", OTHER_TAG, "-c", RELAY, *server.getsockname())
        cluster.apply(SERVICE, pod("web", TAG, "-m", "http.server"), relay)
        server.settimeout(90)
        with server.accept()[0] as connection:
            assert connection.recv(16) == b"1001 1"
        assert BANNER in cluster.kubectl("logs", "web").stdout
        pod_address = cluster.get("pod", "web")["status"]["podIP"], 8000
        service_address = cluster.get("service", "web")["spec"]["clusterIP"], 80
        for address in (pod_address, service_address):
            with pytest.raises(OSError, match="unreachable"):
                socket.create_connection(address, timeout=5)
    require_private_network()
