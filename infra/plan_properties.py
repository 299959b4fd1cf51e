"""A node plan as resource properties: one for each part, so that a preview names what changes.

Each is JSON text, since Pulumi would turn whole numbers into floats and drop nulls.
"""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import pulumi

from daskup.node.spec import NodePlan

PARTS = ("version", *(field.name for field in fields(NodePlan)))
_NAMES = {"env": "daskup:env", "dask": "Dask's config", "address": "the scheduler's address"}
# The parts that a running agent cannot take up, each with its name in a message.
FIXED_WHILE_RUNNING = {
    part: _NAMES.get(part, "the nodes' setup") for part in PARTS if part not in ("workers", "limits")
}


def from_plan(
    plan: pulumi.Output[NodePlan],
    late_env: Mapping[str, pulumi.Output[Any]],
    all_secret: bool,
    prefix: str = "",
) -> dict[str, pulumi.Output[str]]:
    def part(name: str) -> Any:
        text = plan.apply(lambda known: json.dumps(known.to_dict()[name], sort_keys=True))
        return pulumi.Output.secret(text) if all_secret else text

    env: Any = pulumi.Output.all(plan, pulumi.Output.from_input(dict(late_env))).apply(
        lambda both: json.dumps(both[0].env | both[1], sort_keys=True)
    )
    return {prefix + name: pulumi.Output.secret(env) if name == "env" else part(name) for name in PARTS}


def to_plan(properties: Mapping[str, Any], prefix: str = "") -> NodePlan:
    return NodePlan.from_dict({name: json.loads(properties[prefix + name]) for name in PARTS})
