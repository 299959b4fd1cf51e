"""Puts into a state what Pulumi was making when it was killed. Only a refresh can say whether it exists."""

import json
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from daskup.client.outputs import plain

Resource = dict[str, Any]
_COMPONENT = "daskup:index:DaskCluster$"
_TOKEN = "pulumi-python:dynamic/daskup:Token"
# A claim that came earlier ends whatever these began.
_COVERED_BY_A_CLAIM = ("pulumi", "pulumi-python")
_PACKAGES = ("aws", "gcp", "kubernetes")
# Of daskup's own resources, only these may have the cluster's token nowhere in their inputs.
_WITHOUT_TOKEN = ("route:Route", ":RouteTableAssociation", "projects/service:Service", "helm.sh/v3:Release")


@dataclass
class Settled:
    state: dict[str, Any]
    # By URN.
    adopted: list[str] = field(default_factory=list)
    # On what only the user can settle.
    advice: list[str] = field(default_factory=list)


def pending_creations(state: dict[str, Any]) -> list[Resource]:
    return [each["resource"] for each in state.get("pending_operations") or [] if each["type"] == "creating"]


def may_be_untracked(state: dict[str, Any]) -> list[Resource]:
    return [
        each
        for each in pending_creations(state)
        if _COMPONENT in each["urn"] and _package(each) not in _COVERED_BY_A_CLAIM
    ]


def settle(state: dict[str, Any]) -> Settled:
    """`state` has its secrets in plain. A cut-off update or deletion is simply done again by the next run."""
    resources: list[Resource] = list(state.get("resources") or [])
    settled = Settled(state | {"resources": resources, "pending_operations": []})
    for pending in pending_creations(state):
        if _COMPONENT in pending["urn"] and _package(pending) in _COVERED_BY_A_CLAIM:
            continue
        if not is_ours(pending, resources):
            settled.advice.append(
                f"Your program was making {pending['urn']}. If it exists, `pulumi import` or delete it."
            )
        elif pending["type"] == "aws:imagebuilder/image:Image":
            settled.advice.append(
                "A bake may still run in Image Builder. Let it end, and run `daskup down`. An `up` after "
                "that uses its AMI. One before that bakes again, and the first AMI is left for you to remove."
            )
        elif (found := id_of(pending, resources)) and _adopt(pending, found, resources):
            settled.adopted.append(pending["urn"])
    return settled


def is_ours(resource: Resource, known: list[Resource]) -> bool:
    """A program may give the component children of its own, and their names may be someone else's."""
    parent = resource.get("parent", "")
    tokens = [each["id"] for each in known if each.get("parent") == parent and each["type"] == _TOKEN]
    if not (tokens and _package(resource) in _PACKAGES):
        return False
    if resource["type"].endswith(_WITHOUT_TOKEN):
        return _name(resource["urn"]).startswith(f"{_name(parent)}-")
    return tokens[0] in json.dumps(resource["inputs"])


def id_of(pending: Resource, known: list[Resource]) -> str | None:
    """None where it was not made, or where making it again does no harm."""
    package, kind = _package(pending), pending["type"].partition(":")[2]
    inputs = plain(pending["inputs"])
    if package == "kubernetes":
        metadata = inputs.get("metadata", inputs)  # A Helm release has these at its top.
        return "/".join(filter(None, [metadata.get("namespace"), metadata["name"]]))
    provider = next(each for each in known if pending["provider"].startswith(f"{each['urn']}::"))
    module = import_module(f"{__name__}.{package}")  # Its SDK is an extra.
    taken = {each.get("id") for each in known}
    found: str | None = module.id_of(kind, inputs, plain(provider.get("inputs") or {}), taken)
    return found


def _adopt(pending: Resource, found: str, resources: list[Resource]) -> bool:
    inputs = pending["inputs"]
    outputs = inputs | ({"__inputs": inputs} if _package(pending) == "kubernetes" else {})
    earlier = next((e for e in resources if e["urn"] == pending["urn"] and not e.get("delete")), None)
    if earlier and earlier.get(
        "pendingReplacement"
    ):  # The old one is gone, and keeps its place in the order.
        changes = {"id": found, "inputs": inputs, "outputs": outputs, "pendingReplacement": False}
        resources[resources.index(earlier)] = earlier | changes
    elif earlier and earlier["id"] == found:
        return False
    else:  # Beside an old one, it is marked for deletion, and the replacement begins again.
        resources.append(pending | {"id": found, "outputs": outputs, "delete": bool(earlier)})
    return True


def _name(urn: str) -> str:
    return urn.rpartition("::")[2]


def _package(resource: Resource) -> str:
    return str(resource["type"].partition(":")[0])
