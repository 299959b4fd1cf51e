"""The wait for a start, against what moto cannot do by itself."""

import base64
import json
import threading
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import pytest

from daskup.backends.aws import scaling_groups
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
NO_QUOTA = "You have requested more vCPU capacity than your current vCPU limit of 0 allows"
NO_KEY = (
    "Instance became unhealthy while waiting for instance to be in InService state. "
    "Termination Reason: Client.InternalError: Client error on launch"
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


def fail_launch(cloud, message, seconds_from_now=2, waiting="head"):
    """As on AWS, the group keeps its desired size, and its newest activity tells of the failure."""

    def listing(operation, key, *members):
        texts = ("".join(f"<{name}>{value}</{name}>" for name, value in each.items()) for each in members)
        result = f"<{key}>{''.join(f'<member>{text}</member>' for text in texts)}</{key}>"
        return {operation: f"<R><{operation}Result>{result}</{operation}Result></R>"}

    running = "<member><InstanceId>i-1</InstanceId><LifecycleState>InService</LifecycleState></member>"
    both = (
        {"AutoScalingGroupName": f"{NAME}-{part}", "DesiredCapacity": 1, "Instances": instances}
        for part, instances in ({"head": running} | {waiting: ""}).items()
    )
    when = datetime.now(UTC) + timedelta(seconds=seconds_from_now)
    activity = {"StatusCode": "Failed", "StatusMessage": message, "StartTime": when.isoformat()}
    cloud.answer(**listing("DescribeAutoScalingGroups", "AutoScalingGroups", *both))
    cloud.answer(**listing("DescribeScalingActivities", "Activities", activity))


def test_a_quota_ends_the_wait_with_awss_code_first(cloud, groups, connection):
    fail_launch(cloud, NO_QUOTA, seconds_from_now=-3600)
    assert groups.start_phase() == "launching instances: 0 of 1 running"
    fail_launch(cloud, NO_QUOTA)
    with pytest.raises(ClusterError, match=r"^VcpuLimitExceeded: You have.*\nAsk for more"):
        readiness.wait_until_proven(connection, 900, print, is_start=True)
    cloud.answer(DescribeAutoScalingGroups=None)
    assert cloud.capacities()["head"] == 0
    assert "VcpuLimitExceeded" in groups.state().ending.log


def test_a_lack_of_capacity_is_shown_and_waited_out_until_the_deadline(
    cloud, groups, connection, monkeypatch
):
    monkeypatch.setattr(readiness, "_HEAD_START_FOR_AGENTS", 0)
    fail_launch(cloud, NO_CAPACITY)
    said = []
    with pytest.raises(ClusterError, match=r"not ready in 1s(.|\n)*do not have sufficient.*\nTry another"):
        readiness.wait_until_proven(connection, 1, said.append, is_start=True)
    assert "0 of 1 running; AWS is trying again after: InsufficientInstanceCapacity: We" in said[0]


def test_a_scale_up_over_the_quota_stops_nothing_and_the_next_up_forgets_it(cloud, groups, connection):
    cloud.allow_sessions()
    run = groups.store.started_at() - 100
    groups.store.put("boot/run", str(run).encode())
    fail_launch(cloud, NO_QUOTA, seconds_from_now=-50, waiting="nodes")
    with pytest.raises(ClusterError, match=r"^VcpuLimitExceeded(.|\n)*goes on running"):
        readiness.wait_until_proven(connection, 900, print, is_start=False)
    groups.store.note_update(run)
    groups.start_phase()
    cloud.answer(DescribeAutoScalingGroups=None)
    assert cloud.capacities() == {"head": 1, "nodes": 1}


def test_the_console_speaks_for_a_node_until_it_reports(cloud, groups, monkeypatch):
    def obstacles(output=None):
        if output:
            cloud.answer(GetConsoleOutput=f"<R><output>{base64.b64encode(output).decode()}</output></R>")
        groups.start_phase()
        return groups.obstacles

    assert obstacles(b"\x1b[0mcloud-init: no datasource\r\n") == ""
    monkeypatch.setattr(scaling_groups, "_BOOT_SECONDS", -9)
    monkeypatch.setattr(scaling_groups, "_CONSOLE_SECONDS", 0)
    head, other = (cloud.groups()[part]["Instances"][0]["InstanceId"] for part in ("head", "nodes"))
    assert obstacles() == f"instance {head} has not reported yet\n  | [0mcloud-init: no datasource"
    (asked,) = (call["parameters"] for call in cloud.calls() if call["operation"] == "GetConsoleOutput")
    assert (asked["InstanceId"], asked["Latest"]) == (head, "true")
    lines = [
        b"[ 31.2] bash[9]: 2026 - daskup.boot - %s\r\n" % each for each in (b"Fetching", b"No S3", b"No S3")
    ]
    assert obstacles(b"".join(lines) + b"login:").endswith("and last said: No S3\n  | Fetching")

    run = groups.store.started_at()
    groups.store.put(f"nodes/{run}/head/state.json", json.dumps(asdict(NodeState(1, run, ""))).encode())
    cloud.answer(
        403, GetConsoleOutput="<R><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors></R>"
    )
    unread = f"instance {other} has not reported yet, and its console cannot be read (UnauthorizedOperation)"
    assert obstacles() == unread
    cloud.autoscaling.set_desired_capacity(AutoScalingGroupName=f"{NAME}-nodes", DesiredCapacity=0)
    assert obstacles() == unread


@pytest.mark.long
def test_nodes_that_never_report_are_stopped_at_the_deadline(cloud, groups, connection, monkeypatch):
    monkeypatch.setattr(readiness, "_HEAD_START_FOR_AGENTS", 0)
    cloud.allow_sessions()
    with pytest.raises(ClusterError, match=r"not ready in 3s(.|\n)*while booting the head(.|\n)*a bucket"):
        readiness.wait_until_proven(connection, 3, print, is_start=True)
    assert not cloud.instances()


@pytest.mark.long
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
        (NO_QUOTA, "VcpuLimitExceeded: "),
        (NO_KEY, f"Client.InternalError: {NO_KEY}\nCheck that the KMS key"),
        (
            "Could not launch Spot Instances. Max spot instance count exceeded.",
            "MaxSpotInstanceCountExceeded: ",
        ),
        ("Something new", "Something new"),
    ],
)
def test_launch_failures(message, begins):
    failure = explain_launch_failure(message)
    assert (failure.explanation[: len(begins)], failure.may_pass) == (begins, False)


@pytest.mark.parametrize(
    "message",
    [
        "Invalid IAM Instance Profile ARN.",
        "Authentication Failure. Launching failed.",
        "Interface: [eni-1] in use.",
        NO_CAPACITY,
        "Could not launch Spot Instances. InsufficientInstanceCapacity - There is no Spot capacity available",
        "Could not launch Spot Instances. UnfulfillableCapacity - Unable to fulfill capacity",
    ],
)
def test_failures_that_pass_by_themselves_are_waited_out(message):
    assert explain_launch_failure(message).may_pass


def test_a_busy_group_is_asked_again(cloud, groups):
    cloud.answer(400, SetDesiredCapacity="<R><Error><Code>ScalingActivityInProgress</Code></Error></R>")
    threading.Timer(1, lambda: cloud.answer(SetDesiredCapacity=None)).start()
    groups.stop()
    assert not cloud.instances()
