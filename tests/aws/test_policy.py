"""The example policy pack on AWS's resources, through the real engine."""

import pytest

from tests.testbeds import policy

PROGRAM = """
import pulumi_aws as aws

ports = dict(from_port=22, to_port=22)
tcp = dict(protocol="tcp", **ports)
group = aws.ec2.SecurityGroup("good-group", ingress=[dict(cidr_blocks=["10.0.0.0/8"], **tcp)])
aws.ec2.SecurityGroup("bad-group", ingress=[dict(protocol="tcp", ipv6_cidr_blocks=["::/0"], **ports)])
aws.vpc.SecurityGroupIngressRule(
    "bad-half", security_group_id=group.id, ip_protocol="tcp", cidr_ipv4="128.0.0.0/1", **ports
)
for name, kind in (("bad-rule", "ingress"), ("good-rule", "egress")):
    aws.ec2.SecurityGroupRule(name, security_group_id=group.id, type=kind, cidr_blocks=["0.0.0.0/0"], **tcp)
for name, encrypted in (("good", True), ("bad", False)):
    aws.ebs.Volume(f"{name}-volume", availability_zone="us-east-1a", size=8, encrypted=encrypted)
    disk = dict(device_name="/dev/sda1", ebs=dict(encrypted=str(encrypted).lower()))
    aws.ec2.LaunchTemplate(f"{name}-template", block_device_mappings=[disk])
aws.ec2.Instance("bad-instance", ami="ami-1", instance_type="t3.micro")
aws.iam.AccessKey("bad-key", user="someone")
"""


def test_it_refuses_each_fault_and_nothing_else(stack, tmp_path):
    (stack.folder / "__main__.py").write_text(PROGRAM)
    stack.configure()
    said = stack.pulumi("preview", "--policy-pack", policy.copy_pack(tmp_path), expect="failure").output
    assert policy.violations(said) == {
        "no-world-open-ports": {"bad-group", "bad-half", "bad-rule"},
        "encrypted-disks": {"bad-volume", "bad-template", "bad-instance"},
        "no-key-files": {"bad-key"},
    }, said


@pytest.mark.long
def test_the_default_stack_passes_unless_it_has_no_lifetime(stack, cloud, tmp_path):
    cloud.publish_base_ami()
    pack = policy.copy_pack(tmp_path)
    stack.configure(maxLifetime="never")
    said = stack.pulumi("preview", "--policy-pack", pack, expect="failure").output
    assert "imagebuilder:ImageRecipe" in said
    assert policy.violations(said) == {"cluster-lifetime": {"cluster-fleet"}}, said
