"""Starts a cluster where AWS has room: on the next type, on demand, or in the next zone."""

import time
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from daskup.backends.aws.launch_failures import failure_in
from daskup.backends.aws.layout import HEAD_IP
from daskup.backends.aws.scaling_groups import ScalingGroups, instances_of
from daskup.backends.base import Launch
from daskup.errors import ClusterError
from daskup.node.clocks import format_duration
from daskup.node.placeholders import fill_in
from daskup.node.spec import NodePlan
from daskup.node.state import StopReason

_PAUSE_SECONDS = 2
_ROUND_PAUSE_SECONDS = 30


class Place(BaseModel):
    """One zone. The head's interface ties it to that, and the other nodes stay with the head."""

    zone: str
    subnet: str
    interface: str
    head_ip: str
    # By instance type, the preferred first.
    head_templates: list[tuple[str, str]]


class Choices(BaseModel):
    """A stored format."""

    # The preferred first.
    places: list[Place]
    # The allocation of the head's public address, if it has one.
    public_address: str | None = None
    spot: bool = False


def plans_in(place: Place, plans: Mapping[str, NodePlan]) -> list[NodePlan]:
    """The head's, and the other nodes'."""
    values = {HEAD_IP: place.head_ip}
    return [NodePlan.from_dict(fill_in(plans[role].to_dict(), values)) for role in ("head", "node")]


def present_place(groups: ScalingGroups, choices: Choices) -> Place:
    zones = groups.describe()[groups.names.head_group]["AvailabilityZones"]
    return next((each for each in choices.places if each.zone in zones), choices.places[0])


class CapacitySearch:
    def __init__(
        self, groups: ScalingGroups, choices: Choices, prices: Mapping[str, float], launch: Launch
    ) -> None:
        """`prices` are hourly and on demand, by type, as far as they are known."""
        self._groups, self._choices, self._prices, self._launch = groups, choices, prices, launch
        self._names = groups.names
        self._deadline = time.monotonic() + launch.limits.start_seconds
        # By what was tried, AWS's latest answer.
        self._tried: dict[str, str] = {}
        self._may_pass = False
        self._old_activities: dict[str, object] = {}

    def start(self) -> Place:
        """Returns once every instance is launching. With nothing to fall back on, it does not wait."""
        first, *others = self._choices.places
        has_on_demand = self._names.on_demand_group in self._groups.describe()
        if not (others or has_on_demand or len(first.head_templates) > 1):
            self._start_in(first)
            return first
        while True:
            self._may_pass = False
            for place in self._choices.places:
                if self._try(place, has_on_demand):
                    return place
            self._groups.stop()
            if not self._may_pass or not self._pause(_ROUND_PAUSE_SECONDS):
                raise self._give_up()

    def _try(self, place: Place, has_on_demand: bool) -> bool:
        names, groups = self._names, self._groups
        self._note_activities(*groups.describe())
        self._start_in(place)
        for number, (kind, template) in enumerate(place.head_templates):
            if number:
                groups.set_capacities({names.head_group: 0})
                self._point_head(place, template)
                self._note_activities(names.head_group)
                groups.set_capacities({names.head_group: 1})
            if self._launches(names.head_group, f"the head as {self._priced(kind)} in {place.zone}"):
                break
        else:
            return False
        if self._launch.nodes == 1:
            return True
        # Auto Scaling goes through the other nodes' types by itself.
        kinds = f"{' or '.join(self._priced(kind) for kind, _ in place.head_templates)} in {place.zone}"
        if self._launches(names.node_group, f"the other nodes as {'spot ' * self._choices.spot}{kinds}"):
            return True
        if not has_on_demand:
            return False
        have = len(instances_of(groups.describe()[names.node_group]))
        groups.set_capacities({names.node_group: have, names.on_demand_group: self._launch.nodes - 1 - have})
        return self._launches(names.on_demand_group, f"the other nodes as on-demand {kinds}")

    def _start_in(self, place: Place) -> None:
        groups, call = self._groups, self._groups.account.call
        groups.stop()
        self._point_head(place, place.head_templates[0][1])
        for name, group in groups.describe().items():
            if name != self._names.head_group and group.get("VPCZoneIdentifier") != place.subnet:
                where: dict[str, Any] = {"VPCZoneIdentifier": place.subnet, "AvailabilityZones": [place.zone]}
                call("autoscaling", "update_auto_scaling_group", AutoScalingGroupName=name, **where)
        if address := self._choices.public_address:
            (found,) = call("ec2", "describe_addresses", AllocationIds=[address])["Addresses"]
            if found.get("NetworkInterfaceId") != place.interface:
                link = {"AllocationId": address, "NetworkInterfaceId": place.interface}
                call("ec2", "associate_address", AllowReassociation=True, **link)
        head, node = plans_in(place, self._launch.plans)
        groups.start(head, node, self._launch.nodes)

    def _point_head(self, place: Place, template: str) -> None:
        group = self._groups.describe()[name := self._names.head_group]
        if (group["AvailabilityZones"], group["LaunchTemplate"]["LaunchTemplateId"]) != (
            [place.zone],
            template,
        ):
            self._groups.account.call(
                "autoscaling",
                "update_auto_scaling_group",
                AutoScalingGroupName=name,
                AvailabilityZones=[place.zone],
                LaunchTemplate={"LaunchTemplateId": template, "Version": "$Latest"},
            )

    def _note_activities(self, *groups: str) -> None:
        """By their ids, since this machine's clock may differ from AWS's."""
        self._old_activities |= {
            each: self._groups.newest_activity(each).get("ActivityId") for each in groups
        }

    def _launches(self, name: str, what: str) -> bool:
        self._launch.progress(f"Trying {what}.")
        self._tried.setdefault(what, "AWS had not answered.")
        while len(instances_of(group := self._groups.describe()[name])) < group["DesiredCapacity"]:
            activity = self._groups.newest_activity(name)
            if activity.get("ActivityId") != self._old_activities[name] and (failure := failure_in(activity)):
                self._tried[what] = failure.explanation
                if failure.is_shortage:
                    self._launch.progress(f"  {failure.explanation.splitlines()[0]}")
                    self._may_pass |= failure.may_pass
                    return False
                if not failure.may_pass:
                    raise self._give_up()
            if not self._pause(_PAUSE_SECONDS):
                raise self._give_up()
        del self._tried[what]
        return True

    def _priced(self, kind: str) -> str:
        return f"{kind} (${price:.2f} an hour on demand)" if (price := self._prices.get(kind)) else kind

    def _pause(self, seconds: float) -> bool:
        """Returns False if the time is up."""
        until = min(time.monotonic() + seconds, self._deadline)
        while (left := until - time.monotonic()) > 0:
            self._launch.progress("")
            time.sleep(min(1, left))
        return time.monotonic() < self._deadline

    def _give_up(self) -> ClusterError:
        limit = f" in {format_duration(self._launch.limits.start_seconds)} (startTimeout)"
        reason = f"AWS launched no cluster{limit * (time.monotonic() >= self._deadline)}"
        answers = {what: answer.splitlines() for what, answer in self._tried.items()}
        advice = dict.fromkeys(line for lines in answers.values() for line in lines[1:])
        tried = "\n".join([*(f"Tried {what}: {lines[0]}" for what, lines in answers.items()), *advice])
        self._groups.stop(StopReason("failed", reason, tried))
        return ClusterError(f"{reason}, and no instance runs.\n{tried}")
