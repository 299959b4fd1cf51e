"""Fills in the files under `manifests/`. Values go into the parsed YAML, so text stays text."""

import functools
import re
from pathlib import Path
from typing import Any

import yaml

from daskup.targets.kubernetes.layout import Names

FOLDER = Path(__file__).parent / "manifests"
Manifest = dict[str, Any]


def render(file: str, part: str, names: Names, **values: object) -> Manifest:
    """Each `${name}` stands for a whole value. One that is None or empty is left out."""
    manifest: Manifest = _filled(
        _parsed(file)[part], {"cluster": names.cluster, "namespace": names.namespace, **values}
    )
    metadata = manifest["metadata"]
    metadata["labels"] = metadata.get("labels", {}) | names.labels()
    # What the stack says wins over an edit by hand.
    metadata["annotations"] = metadata.get("annotations", {}) | {"pulumi.com/patchForce": "true"}
    if manifest["kind"] != "Namespace":
        metadata["namespace"] = names.namespace
    return manifest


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
