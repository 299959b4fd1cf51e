"""Growing and shrinking, and starts that must fall back."""

import json
from contextlib import contextmanager

import pytest

from tests.contract import scaling
from tests.testbeds.commands import eventually

TYPES = ["g4dn.xlarge", "g5.xlarge"]


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_the_cluster_follows_its_work(stack, cloud, machines):
    @contextmanager
    def refusing(_rig):
        assert cloud.groups()["nodes"]["MaxSize"] == 1
        cloud.sell_out("*")
        yield
        cloud.sell_out()

    scaling.check(stack, refusing, "InsufficientInstanceCapacity")
    assert cloud.leftovers() == {}


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_head_in_another_zone_works_and_grows_on_demand_when_spot_is_gone(stack, cloud, machines):
    cloud.sell_out("* us-east-1a *", "* spot")
    section = {"ami": cloud.stock_ami(), "instanceType": ["m5.large", "m5.xlarge"], "spot": "prefer"}
    stack.configure(workers=1, maxWorkers=2, aws=section)
    stack.up()
    stack.daskup("scale", "2")
    assert cloud.capacities() == {"head": 1, "nodes": 0, "on-demand-nodes": 1}
    stack.configure(workers=1, maxWorkers=2, aws=section, idleTimeout="5s")
    stack.up()
    eventually(lambda: not any(cloud.capacities().values()), 200)
    stack.daskup("down", "--yes")
    assert cloud.leftovers() == {}


@pytest.mark.timeout(900)
@pytest.mark.long
def test_a_start_goes_on_to_the_next_type_market_and_zone(stack, cloud):
    section = {"ami": cloud.stock_ami(), "instanceType": TYPES, "spot": "prefer"}
    stack.configure(workers=3, aws=section)
    cloud.sell_out("* us-east-1a *", "g4dn.xlarge * *", "* spot")
    said = stack.up().output
    assert [line.partition("Trying ")[2].strip() for line in said.splitlines() if "Trying" in line][:6] == [
        "the head as g4dn.xlarge in us-east-1a.",
        "the head as g5.xlarge in us-east-1a.",
        "the head as g4dn.xlarge in us-east-1b.",
        "the head as g5.xlarge in us-east-1b.",
        "the other nodes as spot g4dn.xlarge or g5.xlarge in us-east-1b.",
        "the other nodes as on-demand g4dn.xlarge or g5.xlarge in us-east-1b.",
    ]
    assert cloud.capacities() == {"head": 1, "nodes": 0, "on-demand-nodes": 2}
    assert {tuple(group["AvailabilityZones"]) for group in cloud.groups().values()} == {("us-east-1b",)}
    template, outputs = cloud.template("head"), stack.outputs()
    (address,) = cloud.ec2.describe_addresses()["Addresses"]
    (interface,) = cloud.ec2.describe_network_interfaces(NetworkInterfaceIds=[address["NetworkInterfaceId"]])[
        "NetworkInterfaces"
    ]
    assert (template["InstanceType"], template["NetworkInterfaces"][0]["NetworkInterfaceId"]) == (
        "g5.xlarge",
        interface["NetworkInterfaceId"],
    )
    plan = json.load(cloud.s3.get_object(Bucket=outputs["bucket"], Key="boot/head.json")["Body"])
    assert plan["address"] == outputs["schedulerAddress"] == f"tls://{interface['PrivateIpAddress']}:8786"
    assert "--rmm-maximum-pool-size=0.85" in plan["workers"]["arguments"]
    assert stack.preview() == {}

    stack.daskup("stop")
    cloud.sell_out("*")
    stack.configure(workers=3, aws=section, startTimeout="20s")
    said = stack.up(expect="failure").output
    assert "AWS launched no cluster in 20s (startTimeout), and no instance runs." in said
    assert "Tried the head as g5.xlarge in us-east-1c: InsufficientInstanceCapacity" in said
    assert (cloud.instances(), set(cloud.capacities().values())) == ([], {0})
    stack.daskup("down", "--yes")
    assert cloud.leftovers() == {}
