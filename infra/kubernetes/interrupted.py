"""The ids of Kubernetes objects and Helm releases."""

from typing import Any

from daskup.infra.interrupted import Recovery


def _id_of(_kind: str, inputs: dict[str, Any], *_: object) -> str:
    metadata = inputs.get("metadata", inputs)  # A Helm release has its name and namespace at the top.
    return "/".join(filter(None, [metadata.get("namespace"), metadata["name"]]))


RECOVERY = Recovery(_id_of, without_token=("helm.sh/v3:Release",), inputs_key="__inputs")
