"""What an earlier release stored on AWS."""

from daskup.infra.providers import AwsFleetProvider
from daskup.targets.aws.layout import Names
from tests.testbeds.releases import StoredStack, each_release


@each_release
def test_it_opens_and_nothing_is_replaced(stack, cloud, release):
    aws = {"ami": cloud.stock_ami(), "allowedCidrs": ["203.0.113.7/32"], "buckets": ["lake"]}
    stored = StoredStack(stack, release, "aws").open(workers=2, env={"A": "b"}, aws=aws)

    # A preview looks only at these, and takes the rest from the state.
    fleet = stored.properties("cluster-fleet")
    names = Names(fleet["cluster"])
    cloud.s3.create_bucket(Bucket=names.bucket)
    cloud.ec2.create_launch_template(LaunchTemplateName="any", LaunchTemplateData={"ImageId": aws["ami"]})
    for group in (names.head_group, names.node_group):
        cloud.autoscaling.create_auto_scaling_group(
            AutoScalingGroupName=group,
            LaunchTemplate={"LaunchTemplateName": "any"},
            MinSize=0,
            MaxSize=1,
            AvailabilityZones=["us-east-1a"],
        )
    AwsFleetProvider().create(fleet)

    # A new boot script updates the templates, and reaches new instances only.
    assert stack.preview().items() <= {"cluster-head": "update", "cluster-nodes": "update"}.items()
    assert "(aws): starting" in stack.daskup("status", "--outputs", stored.outputs).stdout
