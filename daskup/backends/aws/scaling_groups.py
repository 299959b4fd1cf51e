"""Starts, resizes and stops a cluster's Auto Scaling groups."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from daskup.backends.aws import layout
from daskup.backends.aws.account import Account, AwsError
from daskup.backends.aws.console import describe_console
from daskup.backends.aws.launch_failures import failure_in
from daskup.backends.aws.store import Store
from daskup.backends.waiting import REPLACED, wait_for_head, wait_until
from daskup.errors import ClusterError
from daskup.node.archive import build_archive, build_program
from daskup.node.deadlines import MACHINE_STOP_SECONDS
from daskup.node.spec import NodePlan
from daskup.node.state import NodeState, StopReason

# Metal instances take up to a quarter of an hour to terminate.
_TERMINATION_SECONDS = 1200
_PLAN_SECONDS = 180
_BUSY_SECONDS = 600
_PAUSE = 3
# A boot takes about this long, so consoles are read only after it, and then with a pause.
_BOOT_SECONDS, _CONSOLE_SECONDS = 60, 15
_SET_TO_ZERO = StopReason(
    "requested", "its Auto Scaling groups were set to zero, by hand or at the end of its lifetime"
)

_DELETED = StopReason("requested", "its Auto Scaling groups or its bucket were deleted")
_HOST_SOURCES = (
    "backends/aws/instance/*.py",
    "backends/aws/launch_failures.py",
    "backends/aws/layout.py",
    "node/*.py",
    "node/agent/host.py",
    "node/agent/resizing.py",
)


def build_host_archive() -> bytes:
    """The program that an instance runs beside its agent's container."""
    return build_program(_HOST_SOURCES, "daskup.backends.aws.instance")


class ScalingGroups:
    def __init__(self, account: Account, cluster: str) -> None:
        self.account = account
        self.names = layout.Names(cluster)
        self._all = (self.names.head_group, self.names.node_group, self.names.on_demand_group)
        self.store = Store(account, self.names.bucket)
        # What kept nodes from starting when `start_phase` last looked.
        self.obstacles = ""
        # By node, what its console last showed while it had not reported.
        self._consoles: dict[str, str] = {}
        self._consoles_read_at = -math.inf

    def start(self, head: NodePlan, node: NodePlan, nodes: int) -> None:
        """Returns once AWS has been asked; whether the cluster works is asked later."""
        self.stop()  # The old head must let go of its network interface.
        started_at = max(int(time.time()), (self.store.started_at() or 0) + 1)
        self.store.put(layout.AGENT_KEY, build_archive())
        self.store.put(layout.HOST_KEY, build_host_archive())
        self.store.put_plans(head, node)
        self.store.put(layout.RUN_KEY, str(started_at).encode())
        for group in self.describe():  # It is how a node stops its cluster.
            policy = {"AutoScalingGroupName": group, "PolicyName": f"{group}-stop"}
            to_zero: dict[str, Any] = {"AdjustmentType": "ExactCapacity", "ScalingAdjustment": 0}
            self.account.call("autoscaling", "put_scaling_policy", **policy, **to_zero)
        self._schedule_end(started_at, head.limits.lifetime_seconds)
        self.set_capacities({self.names.head_group: 1, self.names.node_group: nodes - 1})

    def update(self, head: NodePlan, node: NodePlan) -> None:
        run = self.store.started_at() or 0
        self.store.put_plans(head, node)
        self.store.note_update(run)
        self._schedule_end(run, head.limits.lifetime_seconds)

        def taken_up() -> bool:
            others = self._other_instances(self.describe())
            plans = {"head": head} | dict.fromkeys(others, node)
            states = {name: self.store.node_state(run, name) for name in plans}
            return bool(self.state().ending) or all(
                not state or state.ending or state.revision == plans[name].revision
                for name, state in states.items()
            )

        wait_until(taken_up, "The nodes did not take up the new settings", _PLAN_SECONDS, _PAUSE)

    def scale(self, nodes: int) -> None:
        groups, names = self.describe(), self.names
        on_demand = min(nodes - 1, groups.get(names.on_demand_group, {}).get("DesiredCapacity", 0))
        counts = {names.node_group: nodes - 1 - on_demand, names.on_demand_group: on_demand}
        self.set_capacities({name: count for name, count in counts.items() if name in groups})
        wait_until(
            lambda: self.instance_count() <= nodes,
            "The surplus nodes did not terminate",
            _TERMINATION_SECONDS,
            _PAUSE,
        )

    def stop(self, ending: StopReason | None = None) -> None:
        """Returns once every instance has gone. A head with work in hand gets to end it first."""
        running = [name for name, group in self.describe().items() if group["DesiredCapacity"]]
        if self.names.head_group in running:
            with suppress(AwsError):  # A bucket that cannot be used must not keep the machines billing.
                self._ask_head_to_stop(ending or REPLACED)
        self.set_capacities(dict.fromkeys(running, 0))
        if ending and (running or ending.failed) and (run := self.store.started_at()):
            self.store.record_verdict(run, ending)

        def have_gone() -> bool:
            """The head may have asked for more nodes at the same moment."""
            groups = self.describe()
            self.set_capacities({name: 0 for name, group in groups.items() if group["DesiredCapacity"]})
            return not any(map(instances_of, groups.values()))

        wait_until(have_gone, "The instances did not terminate", _TERMINATION_SECONDS, _PAUSE)

    def desired_nodes(self) -> int:
        """The head included."""
        return sum(group["DesiredCapacity"] for group in self.describe().values())

    def state(self) -> NodeState:
        head = self.describe().get(self.names.head_group)
        run = self.store.started_at()
        state = (self.store.cluster_state(run) if run else None) or NodeState(0, run or 0, "")
        if state.ending or (run and head and head["DesiredCapacity"]):
            return state
        return replace(state, ready=False, ending=_SET_TO_ZERO if head and run else _DELETED)

    def head_instance(self) -> str | None:
        return next(iter(instances_of(self.describe().get(self.names.head_group), "InService")), None)

    def start_phase(self) -> str:
        groups = self.describe()
        run = self.store.started_at() or 0
        if failure := self.store.node_failure(run):
            raise ClusterError(failure)
        waiting = [
            name
            for name, group in groups.items()
            if len(instances_of(group, "InService")) < group["DesiredCapacity"]
        ]
        # A group that has all of its instances may still show the failure that a fallback made up for.
        short = [
            name for name in waiting if len(instances_of(groups[name])) < groups[name]["DesiredCapacity"]
        ]
        setbacks = [self._launch_setback(name, run) for name in short]
        self._read_console(groups, run)
        self.obstacles = "\n".join(filter(None, dict.fromkeys([*setbacks, *self._consoles.values()])))
        running = sum(len(instances_of(group, "InService")) for group in groups.values())
        wanted = sum(group["DesiredCapacity"] for group in groups.values())
        if self.names.head_group in waiting:
            return f"launching instances: {running} of {wanted} running"
        return "waiting for the scheduler" if self.store.node_state(run, "head") else "booting the head"

    def newest_activity(self, group: str) -> dict[str, Any]:
        """Empty where there is none."""
        found = self.account.call(
            "autoscaling", "describe_scaling_activities", AutoScalingGroupName=group, MaxRecords=1
        )
        return dict(found["Activities"][0]) if found["Activities"] else {}

    def _other_instances(self, groups: dict[str, Any], state: str | None = None) -> list[str]:
        return [each for name in self._all[1:] for each in instances_of(groups.get(name), state)]

    def _ask_head_to_stop(self, ending: StopReason) -> None:
        run = self.store.started_at() or 0
        if (state := self.store.node_state(run, "head")) and state.has_work:
            self.store.request_stop(run, ending)
            wait_for_head(lambda: self.store.node_state(run, "head"), pause=1)

    def _launch_setback(self, group: str, run: int) -> str:
        """Describes a failed launch that may pass, and raises on any other."""
        activity = self.newest_activity(group)
        if not (failure := failure_in(activity)) or activity[
            "StartTime"
        ].timestamp() < self.store.last_update(run):
            return ""
        if not failure.may_pass:
            raise ClusterError(failure.explanation)
        return f"AWS is trying again after: {failure.explanation}"

    def _read_console(self, groups: dict[str, Any], run: int) -> None:
        """One is enough, as nodes boot alike. It is remembered, since a node that fails ends its instance."""
        if time.time() < max(run + _BOOT_SECONDS, self._consoles_read_at + _CONSOLE_SECONDS):
            return
        self._consoles_read_at = time.time()
        heads = instances_of(groups.get(self.names.head_group), "InService")
        others = self._other_instances(groups, "InService")
        for node, instance in [*(("head", each) for each in heads), *((each, each) for each in others)]:
            if not self.store.node_state(run, node):
                self._consoles = {node: describe_console(self.account, instance)}
                return
            self._consoles.pop(node, None)

    def describe(self) -> dict[str, Any]:
        found = self.account.call(
            "autoscaling", "describe_auto_scaling_groups", AutoScalingGroupNames=self._all
        )
        return {group["AutoScalingGroupName"]: group for group in found["AutoScalingGroups"]}

    def instance_count(self) -> int:
        return sum(len(instances_of(group)) for group in self.describe().values())

    def set_capacities(self, counts: dict[str, int]) -> None:
        """A group that is busy is asked again, and does not hold up the other."""

        def all_accepted() -> bool:
            for group, count in list(counts.items()):
                try:
                    self.account.call(
                        "autoscaling",
                        "set_desired_capacity",
                        AutoScalingGroupName=group,
                        DesiredCapacity=count,
                    )
                    del counts[group]
                except AwsError as error:
                    if error.code not in ("ScalingActivityInProgress", "ResourceContention"):
                        raise
            return not counts

        wait_until(all_accepted, "Auto Scaling stayed too busy to take a new size", _BUSY_SECONDS, _PAUSE)

    def _schedule_end(self, started_at: int, lifetime: float | None) -> None:
        """AWS ends a head that hangs, but only after the time that an orderly stop may take."""
        for group in self.describe():
            action = {"AutoScalingGroupName": group, "ScheduledActionName": f"{group}-lifetime"}
            if lifetime is None:
                with suppress(AwsError):  # There may be none.
                    self.account.call("autoscaling", "delete_scheduled_action", **action)
                continue
            due = max(started_at + lifetime, time.time()) + MACHINE_STOP_SECONDS
            end = datetime.fromtimestamp(int(due), UTC)
            self.account.call(
                "autoscaling", "put_scheduled_update_group_action", StartTime=end, DesiredCapacity=0, **action
            )


def instances_of(group: dict[str, Any] | None, state: str | None = None) -> list[str]:
    members = group["Instances"] if group else []
    return [each["InstanceId"] for each in members if state in (None, each["LifecycleState"])]
