"""The wait for a start, against what moto cannot do by itself."""

import json
import threading
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import pytest

from daskup.backends.aws.account import Account
from daskup.backends.aws.identity import Identity
from daskup.backends.aws.launch_failures import explain_launch_failure
from daskup.backends.aws.scaling_groups import ScalingGroups
from daskup.errors import ClusterError
from daskup.infra import readiness
from daskup.node.state import NodeState
from daskup.plan import Endpoints, Placement, plan_node
from tests.testbeds.aws.cloud import ACCOUNT, REGION
from tests.testbeds.nodes import valid_settings

NAME = "daskup-test"
NO_CAPACITY = (
    "We currently do not have sufficient g4dn.xlarge capacity in the Availability Zone you requested."
)


@pytest.fixture
def groups(cloud):
    cloud.s3.create_bucket(Bucket=NAME)
    cloud.ec2.create_launch_template(
        LaunchTemplateName=NAME, LaunchTemplateData={"ImageId": cloud.stock_ami()}
    )
    for part in ("head", "nodes"):
        cloud.autoscaling.create_auto_scaling_group(
            AutoScalingGroupName=f"{NAME}-{part}",
            LaunchTemplate={"LaunchTemplateName": NAME, "Version": "1"},
            MinSize=0,
            MaxSize=3,
            AvailabilityZones=[f"{REGION}a"],
        )
    placement = Placement("/node", True, Endpoints("10.0.0.5", 1, 2, 3), 1, 2, 2, 2**33)
    plan = plan_node(valid_settings(target="aws"), placement)
    started = ScalingGroups(Account(Identity(region=REGION)), NAME)
    started.start(plan, plan, nodes=2)
    return started


@pytest.fixture
def connection(make_cluster):
    locator = {
        "account": ACCOUNT,
        "cluster": NAME,
        "identity": {"region": REGION},
        "standingCosts": "a bucket",
    }
    return make_cluster(2).connection.model_copy(update={"target": "aws", "locator": locator})


def fail_launch(cloud, when):
    def listing(operation, key, **fields):
        member = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
        result = f"<{key}><member>{member}</member></{key}>"
        return {operation: f"<R><{operation}Result>{result}</{operation}Result></R>"}

    group = {"AutoScalingGroupName": f"{NAME}-head", "DesiredCapacity": 1, "Instances": ""}
    activity = {"StatusCode": "Failed", "StatusMessage": NO_CAPACITY, "StartTime": when.isoformat()}
    cloud.answer(**listing("DescribeAutoScalingGroups", "AutoScalingGroups", **group))
    cloud.answer(**listing("DescribeScalingActivities", "Activities", **activity))


def test_a_launch_failure_ends_the_wait_with_awss_code_first(cloud, groups, connection):
    fail_launch(cloud, datetime.now(UTC) - timedelta(hours=1))
    assert groups.start_phase() == "launching instances: 0 of 1 running"
    fail_launch(cloud, datetime.now(UTC) + timedelta(seconds=2))
    with pytest.raises(ClusterError, match=r"^InsufficientInstanceCapacity: We currently.*\nTry another"):
        readiness.wait_until_proven(connection, 900, print, is_start=True)
    cloud.answer(DescribeAutoScalingGroups=None)
    assert cloud.capacities()["head"] == 0
    assert "InsufficientInstanceCapacity" in groups.state().ending.log


def test_nodes_that_never_report_are_stopped_at_the_deadline(cloud, groups, connection, monkeypatch):
    monkeypatch.setattr(readiness, "_HEAD_START_FOR_AGENTS", 0)
    cloud.allow_sessions()
    with pytest.raises(ClusterError, match=r"not ready in 3s(.|\n)*while booting the head(.|\n)*a bucket"):
        readiness.wait_until_proven(connection, 3, print, is_start=True)
    assert not cloud.instances()


def test_a_cluster_that_is_up_but_out_of_reach_fails_early(cloud, groups, connection, monkeypatch):
    monkeypatch.setattr(readiness, "_ROUTE_SECONDS", 0)
    monkeypatch.setenv("PATH", "")
    run = int(groups.state().started_at)
    ready = json.dumps(asdict(NodeState(1, run, "", ready=True)))
    cloud.s3.put_object(Bucket=NAME, Key=f"nodes/{run}/head/state.json", Body=ready)
    with pytest.raises(ClusterError, match=r"cannot be reached from here.*session-manager-plugin"):
        readiness.wait_until_proven(connection, 900, print, is_start=True)
    assert not cloud.instances()


def test_deleted_groups_read_as_stopped_and_block_nothing(cloud, groups):
    assert groups.state().ending is None
    for group in cloud.groups().values():
        cloud.autoscaling.delete_auto_scaling_group(
            AutoScalingGroupName=group["AutoScalingGroupName"], ForceDelete=True
        )
    assert "were deleted" in groups.state().ending.reason
    groups.stop()


@pytest.mark.parametrize(
    ("message", "begins"),
    [
        (
            "You have requested more vCPU capacity than your current vCPU limit of 0 allows",
            "VcpuLimitExceeded: ",
        ),
        (
            "Could not launch Spot Instances. Max spot instance count exceeded.",
            "MaxSpotInstanceCountExceeded: ",
        ),
        ("Something new", "Something new"),
    ],
)
def test_launch_failures(message, begins):
    assert explain_launch_failure(message).startswith(begins)


@pytest.mark.parametrize(
    "message",
    [
        "Invalid IAM Instance Profile ARN.",
        "Authentication Failure. Launching failed.",
        "Interface: [eni-1] in use.",
    ],
)
def test_failures_that_pass_by_themselves_are_waited_out(message):
    assert explain_launch_failure(message) is None


def test_a_busy_group_is_asked_again(cloud, groups):
    cloud.answer(400, SetDesiredCapacity="<R><Error><Code>ScalingActivityInProgress</Code></Error></R>")
    threading.Timer(1, lambda: cloud.answer(SetDesiredCapacity=None)).start()
    groups.stop()
    assert not cloud.instances()
