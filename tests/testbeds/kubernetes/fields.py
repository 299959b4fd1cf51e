"""How Pulumi's Kubernetes plugin compares manifests, and who owns their fields."""

import base64
import copy
import json
import re
from decimal import Decimal

CREATOR = "pulumi-kubernetes"
_ABSENT = object()
_QUANTITY_FIELDS = {"hard", "limits", "requests", "sizeLimit"}
_UNITS = {"": 1, "m": Decimal("0.001")}
_UNITS |= {unit: 1000**power for power, unit in enumerate("kMGTP", 1)}
_UNITS |= {f"{unit}i": 1024**power for power, unit in enumerate("KMGTP", 1)}
_REPLACING = {
    "ClusterRoleBinding": ["roleRef"],
    "DaemonSet": ["spec.selector"],
    "Deployment": ["spec.selector"],
    "Job": ["spec.completions", "spec.parallelism", "spec.selector", "spec.template"],
    "PersistentVolumeClaim": [
        "spec.accessModes",
        "spec.selector",
        "spec.storageClassName",
        "spec.volumeName",
    ],
    "Pod": ["spec"],
    "ResourceQuota": ["spec.scopes"],
    "RoleBinding": ["roleRef"],
    "Secret": ["type"],
    "Service": ["spec.clusterIP"],
    "StatefulSet": [
        "spec.podManagementPolicy",
        "spec.revisionHistoryLimit",
        "spec.selector",
        "spec.serviceName",
        "spec.volumeClaimTemplates",
    ],
    "StorageClass": ["parameters", "provisioner"],
}


def annotation(manifest, name):
    annotations = manifest["metadata"].get("annotations")
    return annotations.get(f"pulumi.com/{name}") if isinstance(annotations, dict) else None


def fold_string_data(manifest):
    """As the server will, so that a Secret can be compared with its live self."""
    if manifest["kind"] == "Secret" and manifest.get("stringData"):
        texts = manifest.pop("stringData")
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
        manifest["data"] = (manifest.get("data") or {}) | encoded


def _quantity(value):
    match = re.fullmatch(r"(\d*\.?\d+)([a-zA-Z]*)", str(value))
    return Decimal(match[1]) * _UNITS[match[2]] if match and match[2] in _UNITS else value


def declared_part(live, declared, quantities=False):
    """The live values of the declared fields. The server's respelling of a value is no change."""
    if isinstance(live, dict) and isinstance(declared, dict):
        return {
            key: declared_part(live.get(key, value), value, quantities or key in _QUANTITY_FIELDS)
            for key, value in declared.items()
            # The server leaves out most empty values.
            if key in live or not value
        }
    if isinstance(live, list) and isinstance(declared, list):
        return [declared_part(*pair) for pair in zip(live, declared, strict=False)]
    return declared if quantities and _quantity(live) == _quantity(declared) else live


def changes(old, new, path=()):
    """Yields each path that differs, with ADD, DELETE or UPDATE."""
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from changes(old.get(key, _ABSENT), new.get(key, _ABSENT), (*path, key))
    elif old != new:
        yield path, "ADD" if old is _ABSENT else "DELETE" if new is _ABSENT else "UPDATE"


def parse_path(text):
    steps = re.findall(r'\["(.*?)"\]|\[(\d+)\]|([^.\[\]]+)', text)
    return tuple(int(index) if index else quoted or bare for quoted, index, bare in steps)


def format_path(path):
    steps = (
        f".{step}" if re.fullmatch(r"[^\W\d][\w-]*", str(step)) else f"[{json.dumps(step)}]" for step in path
    )
    return "".join(steps).removeprefix(".")


def within(path, parents):
    return any(
        len(parent) <= len(path) and all(a in ("*", b) for a, b in zip(parent, path, strict=False))
        for parent in map(parse_path, parents)
    )


def replacing(manifest, mutable):
    """The paths whose change needs a new object. `mutable` is the provider's setting for this kind."""
    paths = ["metadata.name", "metadata.namespace", *_REPLACING.get(manifest["kind"], [])]
    if manifest["kind"] in ("ConfigMap", "Secret") and (not mutable or manifest.get("immutable")):
        paths += ["binaryData", "data", "stringData"]
    return paths


def _merged(left, right):
    return {key: _merged(left.get(key, {}), right.get(key, {})) for key in left | right}


def take_over(live, manager):
    """The object's managedFields once `manager` has what the create and kubectl wrote; None if it has."""
    entries = live["metadata"].get("managedFields", [])

    def taken(entry):
        updated = entry["operation"] == "Update" and entry["manager"].startswith(
            (CREATOR, "before-first-apply")
        )
        return not entry.get("subresource") and (updated or entry["manager"].startswith("kubectl"))

    if not any(map(taken, entries)):
        return None
    ours = [entry for entry in entries if taken(entry) or entry["manager"] == manager]
    owned = {}
    for entry in ours:
        owned = _merged(owned, entry["fieldsV1"])
    combined = ours[0] | {"manager": manager, "operation": "Apply", "fieldsV1": owned}
    return [combined, *(entry for entry in entries if entry not in ours)]


def _lookup(value, path):
    for step in path:
        value = value.get(step, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value


def respecting_ignored(manifest, live, manager, ignored):
    """An ignored field is left out if only others own it, and otherwise keeps its live value."""
    manifest = copy.deepcopy(manifest)
    for path in map(parse_path, ignored):
        owners = {
            entry["manager"]
            for entry in live["metadata"].get("managedFields", [])
            if _lookup(entry["fieldsV1"], [f"f:{step}" for step in path]) is not _ABSENT
        }
        if owners and manager not in owners:
            if isinstance(parent := _lookup(manifest, path[:-1]), dict):
                parent.pop(path[-1], None)
        elif (value := _lookup(live, path)) is not _ABSENT:
            parent = manifest
            for step in path[:-1]:
                parent = parent.setdefault(step, {})
            parent[path[-1]] = value
    return manifest
