"""The groups of the further nodes, as the head resizes them."""

import json
import time
from typing import Any

from daskup.backends.aws.instance.aws_cli import aws
from daskup.backends.aws.launch_failures import LaunchFailure, failure_in
from daskup.node.state import Size

# Until Auto Scaling has tried a new size, its newest activity is an old one.
_FIRST_TRY_SECONDS = 15


class NodeGroups:
    def __init__(self, head: str, nodes: str, on_demand: str) -> None:
        """`on_demand` is empty unless that group stands in for spot instances."""
        self._head, self._nodes, self._on_demand = head, nodes, on_demand
        self._resized_at = 0.0

    def resize(self, size: Size) -> bool:
        """Surplus instances are ended by name, since a lower size alone would leave the choice to AWS."""
        if not (groups := self._groups()):
            return True
        owners = {instance: name for name, group in groups.items() for instance in _instances(group)}
        unproven = [each for each in owners if each not in (*size.kept, *size.released)]
        for instance in [*(owners.keys() & size.released), *unproven[max(0, size.nodes - len(size.kept)) :]]:
            ending = (f"--instance-id={instance}", "--should-decrement-desired-capacity")
            aws("autoscaling", "terminate-instance-in-auto-scaling-group", *ending)
            groups[owners.pop(instance)]["DesiredCapacity"] -= 1
        on_demand = sum(name == self._on_demand for name in owners.values())
        for name, count in {self._on_demand: on_demand, self._nodes: max(0, size.nodes - on_demand)}.items():
            if name and count != groups[name]["DesiredCapacity"]:
                _set_size(name, count)
        self._resized_at = time.monotonic()
        return True

    def look_after(self, size: Size) -> str:
        groups = self._groups()
        for name, group in groups.items():
            missing = group["DesiredCapacity"] - len(_instances(group))
            if missing <= 0 or not (failure := _newest_failure(name)):
                continue
            has_tried = time.monotonic() - self._resized_at > _FIRST_TRY_SECONDS
            if failure.is_shortage and has_tried and self._on_demand and name == self._nodes:
                _set_size(name, group["DesiredCapacity"] - missing)
                _set_size(self._on_demand, groups[self._on_demand]["DesiredCapacity"] + missing)
                return "There are no spot instances, so on-demand ones take their place."
            return f"AWS says: {failure.explanation.splitlines()[0]}"
        if groups and sum(group["DesiredCapacity"] for group in groups.values()) < size.nodes:
            return "A node failed, and gave back its machine."
        return ""

    def _groups(self) -> dict[str, Any]:
        """Empty once the cluster is being stopped."""
        names = filter(None, (self._head, self._nodes, self._on_demand))
        found = _ask("describe-auto-scaling-groups", "--auto-scaling-group-names", *names)[
            "AutoScalingGroups"
        ]
        groups = {group["AutoScalingGroupName"]: group for group in found}
        return groups if groups.pop(self._head, {}).get("DesiredCapacity") else {}


def _instances(group: dict[str, Any]) -> list[str]:
    """Those that are furthest along come first."""
    live = [each for each in group["Instances"] if not each["LifecycleState"].startswith("Terminat")]
    return [
        each["InstanceId"] for each in sorted(live, key=lambda each: each["LifecycleState"] != "InService")
    ]


def _newest_failure(group: str) -> LaunchFailure | None:
    found = _ask("describe-scaling-activities", f"--auto-scaling-group-name={group}", "--max-items=1")
    return failure_in(found["Activities"][0]) if found["Activities"] else None


def _set_size(group: str, count: int) -> None:
    aws(
        "autoscaling",
        "set-desired-capacity",
        f"--auto-scaling-group-name={group}",
        f"--desired-capacity={count}",
    )


def _ask(*arguments: str) -> Any:
    return json.loads(aws("autoscaling", *arguments, "--output=json"))
