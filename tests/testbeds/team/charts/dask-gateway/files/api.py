"""The API server's configuration, from the chart's values."""

import json
import os
from pathlib import Path

c = get_config()  # noqa: F821


def configure(settings):
    c.DaskGateway.address = ":8000"
    c.DaskGateway.backend_class = "dask_gateway_server.backends.kubernetes.KubeBackend"
    c.KubeBackend.update({"api_url": settings["apiUrl"], "gateway_instance": settings["instance"]})

    backend = settings["gateway"]["backend"]
    image = backend["image"]
    traits = {
        "image": ":".join(filter(None, [image["name"], image.get("tag")])),
        "image_pull_policy": image.get("pullPolicy"),
        "image_pull_secrets": backend.get("imagePullSecrets"),
        "namespace": backend.get("namespace"),
        "environment": backend.get("environment"),
        "worker_threads": backend.get("worker", {}).get("threads"),
    }
    for role in ("scheduler", "worker"):
        pod = backend.get(role, {})
        traits[f"{role}_extra_pod_config"] = pod.get("extraPodConfig")
        traits[f"{role}_extra_container_config"] = pod.get("extraContainerConfig")
        for resource in ("cores", "memory"):
            traits[f"{role}_{resource}"] = pod.get(resource, {}).get("request")
            traits[f"{role}_{resource}_limit"] = pod.get(resource, {}).get("limit")
    c.KubeClusterConfig.update({name: value for name, value in traits.items() if value is not None})

    auth = settings["gateway"]["auth"]
    chosen = auth.get(auth["type"], {})
    match auth["type"]:
        case "simple":
            name, traits = "dask_gateway_server.auth.SimpleAuthenticator", chosen
        case "custom":
            name, traits = chosen["class"], chosen["config"]
        case "jupyterhub":
            name = "dask_gateway_server.auth.JupyterHubAuthenticator"
            traits = {"jupyterhub_api_url": chosen.get("apiUrl") or hub_beside_us()}
            if service := chosen.get("jupyterhubServiceName"):
                traits["jupyterhub_service_name"] = service
    c.DaskGateway.authenticator_class = name
    c[name.split(".")[-1]].update(traits)


def hub_beside_us():
    return f"http://{os.environ['HUB_SERVICE_HOST']}:{os.environ['HUB_SERVICE_PORT']}/hub/api"


configure(json.loads(Path(__file__).with_name("settings.json").read_text()))
