"""What an earlier release stored on AWS."""

import time

import pytest

from daskup.backends.aws.layout import Names
from tests.contract import upgrade
from tests.testbeds.aws import image_builder
from tests.testbeds.commands import eventually
from tests.testbeds.releases import StoredStack, each_release


@each_release
@pytest.mark.parametrize("name", [pytest.param("aws", marks=pytest.mark.long), "aws-baked"])
def test_it_opens_and_an_upgrade_replaces_only_the_fleet(stack, cloud, release, name):
    stock = cloud.stock_ami()
    aws = {
        "ami" if name == "aws" else "baseAmi": stock,
        "allowedCidrs": ["203.0.113.7/32"],
        "buckets": ["lake"],
    }
    stored = StoredStack(stack, release, name).open(workers=2, env={"A": "b"}, aws=aws)

    # A preview looks only at these, and takes the rest from the state.
    names = Names(stored.properties("cluster-fleet")["cluster"])
    cloud.s3.create_bucket(Bucket=names.bucket)
    cloud.s3.put_object(Bucket=names.bucket, Key="boot/run", Body=str(int(time.time())))
    for distribution in stored.outputs_of("aws:imagebuilder/distributionConfiguration:"):
        baked = distribution["distributions"][0]["amiDistributionConfiguration"]
        image_builder.register_ami(baked["amiTags"])
    cloud.ec2.create_launch_template(LaunchTemplateName="any", LaunchTemplateData={"ImageId": stock})
    for group in (names.head_group, names.node_group):
        cloud.autoscaling.create_auto_scaling_group(
            AutoScalingGroupName=group,
            LaunchTemplate={"LaunchTemplateName": "any"},
            MinSize=0,
            MaxSize=1,
            DesiredCapacity=1,
            AvailabilityZones=["us-east-1a"],
        )

    # A new boot script updates the templates, and reaches new instances only. Nodes may now end themselves.
    stored.assert_upgrade_changes_only(
        replaced=["AwsFleet cluster-fleet"],
        updated=[
            "LaunchTemplate cluster-head",
            "LaunchTemplate cluster-nodes",
            "RolePolicy cluster-node-rights",
            "Group cluster-nodes",
        ],
        added=["AwsAddressLink cluster-head-link"]
        + [
            title
            for zone in ("us-east-1b", "us-east-1c")
            for title in (
                f"Subnet cluster-subnet-{zone}",
                f"RouteTableAssociation cluster-subnet-routes-{zone}",
                f"NetworkInterface cluster-head-interface-{zone}",
                f"LaunchTemplate cluster-head-{zone}-g4dn.xlarge",
            )
        ],
    )
    assert "(aws): starting" in stack.daskup("status", "--outputs", stored.outputs).stdout


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_a_stack_that_its_code_deployed(stack, cloud, machines):
    upgrade.check(stack)
    eventually(lambda: not machines.running())
    assert cloud.s3.list_buckets()["Buckets"] == []
