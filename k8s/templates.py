"""Fills in the files under `manifests/`. Values go into the parsed YAML, so text stays text."""

import functools
import re
from pathlib import Path
from typing import Any

import yaml

from daskup.backends.kubernetes.layout import Names

FOLDER = Path(__file__).parent / "manifests"
Manifest = dict[str, Any]
_CLUSTER_WIDE = ("Namespace", "PersistentVolume", "StorageClass")


def render(file: str, part: str, names: Names, **values: object) -> Manifest:
    manifest: Manifest = fill(file, part, cluster=names.cluster, namespace=names.namespace, **values)
    metadata = manifest["metadata"]
    metadata["labels"] = metadata.get("labels", {}) | names.labels()
    # What the stack says wins over an edit by hand.
    metadata["annotations"] = metadata.get("annotations", {}) | {"pulumi.com/patchForce": "true"}
    if manifest["kind"] not in _CLUSTER_WIDE:
        metadata["namespace"] = names.namespace
    return manifest


def fill(file: str, part: str, **values: object) -> Any:
    """Each `${name}` stands for a whole value. One that is None or empty is left out."""
    return _filled(_parsed(file)[part], values)


@functools.cache
def _parsed(file: str) -> Any:
    return yaml.safe_load((FOLDER / f"{file}.yaml").read_text())


def _filled(template: Any, values: dict[str, object]) -> Any:
    if isinstance(template, list):
        return [_filled(each, values) for each in template]
    if isinstance(template, dict):
        pairs = ((key, each, _filled(each, values)) for key, each in template.items())
        return {key: new for key, old, new in pairs if new == old or new not in (None, {}, [])}
    match = re.fullmatch(r"\$\{(\w+)\}", template) if isinstance(template, str) else None
    return values[match[1]] if match else template
