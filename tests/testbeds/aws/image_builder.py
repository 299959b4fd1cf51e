"""moto has no Image Builder. Its resources are validated and planned for real, and then made up here."""

import secrets

import boto3

from tests.testbeds.bridge.shapes import settled

_AMI_TAGS = {}  # By the distribution's ARN.


def handles(kind):
    return kind.startswith("aws_imagebuilder_")


def apply(kind, schema, planned):
    state = settled(planned, {"block": schema})
    what = kind.removeprefix("aws_imagebuilder_").replace("_", "-")
    state["id"] = state["arn"] = (
        f"arn:aws:imagebuilder:us-east-1:123456789012:{what}/{state['name'] or 'image'}/1.0.0/1"
    )
    if what == "distribution-configuration":
        _AMI_TAGS[state["arn"]] = state["distribution"][0]["ami_distribution_configuration"][0]["ami_tags"]
    if what == "image":
        ami = register_ami(_AMI_TAGS[state["distribution_configuration_arn"]])
        details = {"account_id": "123456789012", "description": "", "name": "", "region": "us-east-1"}
        state["output_resources"] = [{"amis": [{"image": ami, **details}], "containers": []}]
    return state


def register_ami(tags):
    ec2 = boto3.Session("test-key", "test-secret").client("ec2", "us-east-1")
    base = ec2.describe_images(Owners=["amazon"])["Images"][0]["ImageId"]
    builder = ec2.run_instances(ImageId=base, MinCount=1, MaxCount=1)["Instances"][0]["InstanceId"]
    ami = ec2.create_image(InstanceId=builder, Name=f"baked-{secrets.token_hex(4)}")["ImageId"]
    ec2.create_tags(Resources=[ami], Tags=[{"Key": key, "Value": value} for key, value in tags.items()])
    ec2.terminate_instances(InstanceIds=[builder])
    return ami
