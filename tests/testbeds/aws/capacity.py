"""Launches that AWS has no room for. The group keeps its size, and its newest activity tells why."""

import secrets
from datetime import UTC, datetime
from fnmatch import fnmatch

from moto.autoscaling.models import FakeAutoScalingGroup, autoscaling_backends

from tests.testbeds.aws.facts import REGION
from tests.testbeds.aws.simulator import ACCOUNT

_sold_out = []


def sell_out(patterns):
    """Auto Scaling tries again by itself."""
    _sold_out[:] = patterns
    for group in _groups().values():
        if len(group.active_instances()) < (group.desired_capacity or 0):
            group.set_desired_capacity(group.desired_capacity)


def describe_activities(name):
    fields = getattr(_groups().get(name), "failure", {})
    member = "".join(f"<{key}>{value}</{key}>" for key, value in fields.items())
    listed = f"<Activities>{member and f'<member>{member}</member>'}</Activities>"
    return f"<R><DescribeScalingActivitiesResult>{listed}</DescribeScalingActivitiesResult></R>"


def _groups():
    return dict(autoscaling_backends[ACCOUNT][REGION].autoscaling_groups)


def _launch_where_there_is_room(real):
    def launch(self, count, tags):
        policy, data = self.mixed_instances_policy, self.ec2_launch_template.latest_version().data
        kinds, is_spot = [data.get("InstanceType")], "InstanceMarketOptions" in data
        if policy:
            kinds = [each["InstanceType"] for each in policy["LaunchTemplate"]["Overrides"]]
            is_spot = not int(policy["InstancesDistribution"]["OnDemandPercentageAboveBaseCapacity"])
        offers = [
            f"{kind} {self.availability_zones[0]} {'spot' if is_spot else 'on-demand'}" for kind in kinds
        ]
        self.failure = {}
        if not all(any(fnmatch(offer, each) for each in _sold_out) for offer in offers):
            return real(self, count, tags)
        lack = (
            "There is no Spot capacity available."
            if is_spot
            else f"We do not have sufficient {kinds[-1]} capacity."
        )
        self.failure = {"ActivityId": secrets.token_hex(8), "StatusCode": "Failed", "StatusMessage": lack}
        self.failure["StartTime"] = datetime.now(UTC).isoformat()
        return None

    return launch


def _keep_the_mixed_policy(real):
    """moto drops it at every update that does not repeat it."""

    def update(self, *arguments, **keywords):
        if not (keywords.get("mixed_instances_policy") or keywords.get("launch_template")):
            keywords["mixed_instances_policy"] = self.mixed_instances_policy
        if policy := keywords.get("mixed_instances_policy"):
            # It adds the name to the id, and then refuses to be given both.
            template = policy["LaunchTemplate"]["LaunchTemplateSpecification"]
            if template.get("LaunchTemplateId"):
                template.pop("LaunchTemplateName", None)
        return real(self, *arguments, **keywords)

    return update


FakeAutoScalingGroup.replace_autoscaling_group_instances = _launch_where_there_is_room(
    FakeAutoScalingGroup.replace_autoscaling_group_instances
)
FakeAutoScalingGroup.update = _keep_the_mixed_policy(FakeAutoScalingGroup.update)
