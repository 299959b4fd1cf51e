"""The hub's configuration, from the chart's values."""

import os
from pathlib import Path

import yaml

c = get_config()  # noqa: F821
_SECRET = Path("/usr/local/etc/jupyterhub/secret")
_VALUES = yaml.safe_load((_SECRET / "values.yaml").read_text())
_SPAWNER_TRAITS = {
    "cmd": "cmd",
    "cpu.guarantee": "cpu_guarantee",
    "cpu.limit": "cpu_limit",
    "defaultUrl": "default_url",
    "extraAnnotations": "extra_annotations",
    "extraEnv": "environment",
    "extraLabels": "extra_labels",
    "extraPodConfig": "extra_pod_config",
    "extraTolerations": "tolerations",
    "fsGid": "fs_gid",
    "image.pullPolicy": "image_pull_policy",
    "image.pullSecrets": "image_pull_secrets",
    "memory.guarantee": "mem_guarantee",
    "memory.limit": "mem_limit",
    "nodeSelector": "node_selector",
    "profileList": "profile_list",
    "serviceAccountName": "service_account",
    "startTimeout": "start_timeout",
    "storage.capacity": "storage_capacity",
    "storage.dynamic.storageClass": "storage_class",
    "storage.extraLabels": "storage_extra_labels",
    "uid": "uid",
}


def _configure_hub(hub):
    c.JupyterHub.update(
        {
            "spawner_class": "kubespawner.KubeSpawner",
            "hub_bind_url": "http://:8081",
            "hub_connect_url": "http://hub:8081",
            "cookie_secret": (_SECRET / "hub.config.JupyterHub.cookie_secret").read_text(),
            "cleanup_servers": False,
            "last_activity_interval": 60,
            "tornado_settings": {"slow_spawn_timeout": 0},
            "services": [],
            "load_roles": [{"name": name} | role for name, role in hub["loadRoles"].items()],
        }
    )
    c.ConfigurableHTTPProxy.update({"should_start": False, "api_url": "http://proxy-api:8001"})
    c.CryptKeeper.keys = [(_SECRET / "hub.config.CryptKeeper.keys").read_text()]
    for name, service in hub["services"].items():
        token = (_SECRET / f"hub.services.{name}.apiToken").read_text()
        settings = {key: value for key, value in service.items() if key != "apiToken"}
        c.JupyterHub.services.append({"name": name} | settings | {"api_token": token})


def _configure_culler(cull):
    name = "jupyterhub-idle-culler"
    options = {
        "url": "http://localhost:8081/hub/api",
        "timeout": cull["timeout"] or 600,
        "cull-every": cull["every"],
        "max-age": cull["maxAge"],
        "concurrency": cull["concurrency"],
        "cull-users": cull["users"],
        "cull-admin-users": cull["adminUsers"],
        "remove-named-servers": cull["removeNamedServers"],
    }
    command = ["python3", "-m", "jupyterhub_idle_culler", *(f"--{k}={v}" for k, v in options.items())]
    scopes = ["delete:servers", "list:users", "read:servers", "read:users:activity"]
    scopes += ["admin:users"] * cull["users"]
    c.JupyterHub.services.append({"name": name, "command": command})
    c.JupyterHub.load_roles.append({"name": name, "services": [name], "scopes": scopes})


def _configure_spawner(user, labels):
    for path, trait in _SPAWNER_TRAITS.items():
        value = user
        for key in path.split("."):
            value = (value or {}).get(key)
        if value is not None:
            # The section decides whether a setting in hub.config wins over this one.
            c["Spawner" if trait in ("cmd", "default_url") else "KubeSpawner"][trait] = value
    storage, home = user["storage"], "volume-{user_server}"
    volumes, mounts = storage.get("extraVolumes") or {}, storage.get("extraVolumeMounts") or {}
    if isinstance(volumes, list):
        volumes = {volume["name"]: volume for volume in volumes}
    if isinstance(mounts, list):
        mounts = {f"{position}-{mount['name']}": mount for position, mount in enumerate(mounts)}
    c.KubeSpawner.update(
        {
            "namespace": os.environ["POD_NAMESPACE"],
            "common_labels": labels | {"app.kubernetes.io/managed-by": "kubespawner"},
            "image": ":".join(filter(None, [user["image"]["name"], user["image"].get("tag")])),
            "allow_privilege_escalation": False,
            "storage_pvc_ensure": True,
            "volumes": {home: {"name": home, "persistentVolumeClaim": {"claimName": "{pvc_name}"}}} | volumes,
            "volume_mounts": {home: {"name": home, "mountPath": storage["homeMountPath"]}} | mounts,
        }
    )


_configure_hub(_VALUES["hub"])
if _VALUES["cull"]["enabled"]:
    _configure_culler(_VALUES["cull"])
_configure_spawner(_VALUES["singleuser"], _VALUES["labels"])
for _section, _traits in _VALUES["hub"]["config"].items():
    c[_section].update(_traits)
for _, _code in sorted(_VALUES["hub"]["extraConfig"].items()):
    exec(_code)
