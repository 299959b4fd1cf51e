"""A node's cloud-init user data. Anyone who may describe the instance can read it, so it holds no secret."""

from pathlib import Path
from string import Template
from typing import Any

import yaml

from daskup.ami.shell import render_variables
from daskup.backends.aws.layout import Names
from daskup.node.deadlines import MACHINE_STOP_SECONDS

NODE_FOLDER = "/var/lib/daskup"
FAST_DISK = "/opt/dlami/nvme"  # Where the Deep Learning AMI mounts the instance store.
_SOURCES = Path(__file__).parent
_SCRIPTS = "/opt/daskup/node"
_UNIT = "daskup-node.service"


class _Dumper(yaml.SafeDumper):
    """Writes scripts as blocks, so that they can be read in the console."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in str(value) else style)


def docker_options(on_gpu: bool) -> list[str]:
    # Docker's own 64 MB of shared memory is too little for UCX, and its 1,024 open files for a wide shuffle.
    # Both are caps, and take nothing.
    return ["--shm-size=16g", "--ulimit=nofile=65536", *(["--ulimit=memlock=-1"] if on_gpu else [])]


def render_user_data(
    *,
    role: str,
    names: Names,
    region: str,
    image: str,
    source_image: str,
    on_gpu: bool,
    tls_files: list[str],
    prefers_spot: bool = False,
) -> str:
    variables: dict[str, str | list[str]] = {
        "ROLE": role,
        "REGION": region,
        "BUCKET": names.bucket,
        "PARAMETERS": names.parameters,
        "TLS_FILES": tls_files,
        "HEAD_GROUP": names.head_group,
        "NODE_GROUP": names.node_group,
        "ON_DEMAND_GROUP": names.on_demand_group if prefers_spot else "",
        "IMAGE": image,
        "SOURCE_IMAGE": source_image,
        "DOCKER_OPTIONS": [*docker_options(on_gpu), *(["--gpus=all"] if on_gpu else [])],
        "FOLDER": NODE_FOLDER,
        "CONTAINER_FOLDER": NODE_FOLDER,
        "FAST_DISK": FAST_DISK,
        "INSTANCE_ID_FILE": "/var/lib/cloud/data/instance-id",
        "METADATA_URL": "http://169.254.169.254",
        # The one that cloud-init runs on, whatever else is on the PATH.
        "PYTHON": "/usr/bin/python3",
    }
    unit = Template((_SOURCES / "node" / _UNIT).read_text())
    files = {
        f"{_SCRIPTS}/settings.env": render_variables(variables),
        f"{_SCRIPTS}/run-node.sh": (_SOURCES / "node/run-node.sh").read_text(),
        f"{_SCRIPTS}/pull-image.sh": (_SOURCES / "pull-image.sh").read_text(),
        f"/etc/systemd/system/{_UNIT}": unit.substitute(stop_seconds=MACHINE_STOP_SECONDS),
    }
    config = {
        "write_files": [{"path": path, "content": content} for path, content in files.items()],
        "runcmd": [["systemctl", "enable", "--now", "--no-block", _UNIT]],
    }
    return "#cloud-config\n" + yaml.dump(config, Dumper=_Dumper, sort_keys=False)
