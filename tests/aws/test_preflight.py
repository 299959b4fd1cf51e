"""What is refused or warned of before anything is created."""

import pytest

from daskup.backends.aws.identity import Identity
from daskup.infra.aws.preflight import run_preflight
from daskup.settings.parse import parse_settings
from tests.testbeds.aws.cloud import REGION, price_list
from tests.testbeds.aws.company import make_subnet

DENIED = {"__type": "AccessDeniedException", "message": "not for you"}


@pytest.fixture
def look(cloud):
    cloud.answer(GetServiceQuota={"Quota": {"Value": 64}}, GetProducts=price_list(0.526))

    def look(aws=None, region=REGION, **raw):
        settings, findings = parse_settings(
            {"target": "aws", "aws": {"ami": cloud.stock_ami(), **(aws or {})}, **raw}
        )
        site = run_preflight(settings, Identity(region=region), findings)
        return site, "\n".join(map(str, findings.problems)), findings.warnings

    return look


def test_the_defaults_and_what_they_cost(look):
    site, problems, warnings = look(workers=2)
    assert (problems, warnings) == ("", [])
    assert site.notes[1:] == [
        "2 workers on 2 x g4dn.xlarge, with cudf.",
        "The instances cost $1.05 an hour, or $12.62 by maxLifetime.",
    ]


@pytest.mark.parametrize(
    ("kind", "workers", "nodes"),
    [("g4dn.12xlarge", 12, 3), ("g4dn.16xlarge", 4, 4), ("g4dn.12xlarge", None, 1)],
)
@pytest.mark.long
def test_the_node_count_follows_the_real_gpu_count(look, kind, workers, nodes):
    assert look({"instanceType": kind}, workers=workers)[0].nodes == nodes


MISTAKES = [
    (
        {"instanceType": "g4dn.huge"},
        {},
        "daskup:aws.instanceType: us-east-1 has no instance type g4dn.huge",
    ),
    ({"instanceType": "m5.large"}, {}, "m5.large has no NVIDIA GPU"),
    ({"instanceType": "trn1.2xlarge"}, {}, "trn1.2xlarge has no NVIDIA GPU"),
    ({"instanceType": "g6f.large"}, {}, "is only a slice"),
    ({"instanceType": "g5g.xlarge"}, {}, "is for x86_64, and the instance type is arm64"),
    ({"instance_typ": "g5.xlarge"}, {}, "did you mean daskup:aws.instanceType?"),
    ({}, {"instanceType": "g5.xlarge"}, "instanceType indented under daskup:aws"),
    ({"region": "eu-west-1"}, {}, "use aws:region"),
    ({}, {"region": None}, "aws:region: is not set"),
    ({}, {"workerOptions": {"rmmPoolSize": "25GB"}}, "does not fit the T4 of g4dn.xlarge"),
    ({}, {"workerOptions": {"memoryLimit": "64GB"}}, "is more than the 15.0GiB of a g4dn.xlarge"),
    ({}, {"workers": 17}, "need 68 on-demand G and VT vCPUs, and the quota in us-east-1 is 64"),
    ({"spot": True}, {"workers": 18}, "--quota-code L-3819A6DF --desired-value 68"),
    ({"volumeInitializationRate": 300}, {"workers": 17, "preflight": False}, "pass the region's cap"),
    ({"ami": "ami-0123456789abcdef0"}, {}, "was not found in us-east-1"),
    ({"ami": "rapids"}, {}, "daskup:aws.ami: 'rapids' is not an id"),
    ({"ami": None}, {}, "daskup:aws.baseAmi: is needed, as us-east-1 has no parameter"),
    ({}, {"packages": ["xgboost"]}, "daskup:packages: has no effect"),
    ({}, {"packages": ["--index-url x"]}, "is not a pip requirement"),
    ({}, {"image": "rapids; reboot"}, "is not an image's name"),
    ({"allowedCidrs": ["203.0.113.7/24"]}, {}, "write 203.0.113.0/24 for the whole range"),
    ({"allowedCidrs": ["office"]}, {}, "'office' is not an IPv4 range"),
    ({"allowedCidrs": ["::/0"]}, {}, "is not an IPv4 range"),
    ({"allowedCidrs": ["0.0.0.0/0"]}, {}, "allowWholeInternet"),
    ({"allowedCidrs": "0.0.0.0/1, 128.0.0.0/1"}, {}, "allowWholeInternet"),
    ({"instanceType": "p3dn.24xlarge", "ami": None}, {}, "the default base AMI has no driver for the V100"),
    ({"buckets": [{"name": "lake", "write": True}]}, {}, "writable: true"),
    ({"tags": {"centre": 7}}, {}, "put it in quotes"),
    ({"diskSize": 100}, {}, "has no unit"),
    ({"vpcId": "vpc-12345678"}, {}, "daskup:aws.subnetId: is needed with vpcId"),
    ({"subnetId": "subnet-12345678"}, {}, "subnet-12345678 was not found in us-east-1"),
    ({"availabilityZone": "us-east-1e"}, {}, "us-east-1e does not offer g4dn.xlarge"),
]


def test_each_mistake_is_refused_once_by_name(look, subtests):
    """In one account, since looking changes nothing and a new one takes seconds."""
    for aws, raw, words in MISTAKES:
        with subtests.test(words):
            problems = look(aws, **raw)[1]
            assert words in problems
            assert problems.count("Fix:") == 1


@pytest.mark.long
def test_the_whole_internet_can_be_acknowledged_and_a_v100_runs_on_another_ami(look):
    assert look({"instanceType": "p3dn.24xlarge"}, preflight=False)[1] == ""
    assert look({"allowedCidrs": ["0.0.0.0/0"], "allowWholeInternet": True})[1] == ""


def test_a_zone_that_offers_the_type_is_chosen_and_a_subnet_elsewhere_is_named(look, cloud):
    offered = "<item><instanceType>g4dn.xlarge</instanceType><location>{}</location></item>".format
    zones = "".join(map(offered, ("us-east-1-bos-1a", "us-east-1d", "us-east-1c")))
    cloud.answer(
        DescribeInstanceTypeOfferings=f"<R><instanceTypeOfferingSet>{zones}</instanceTypeOfferingSet></R>"
    )
    assert look()[0].zones[0] == "us-east-1c"
    subnet = make_subnet(cloud, "us-east-1a", "internet")
    assert f"{subnet} is in us-east-1a, which does not offer g4dn.xlarge" in look({"subnetId": subnet})[1]
    assert (
        f"is us-east-1c, but {subnet} is in"
        in look({"subnetId": subnet, "availabilityZone": "us-east-1c"})[1]
    )
    assert "not in vpc-12345678" in look({"subnetId": subnet, "vpcId": "vpc-12345678"})[1]


def test_missing_routes_are_reported(look, cloud):
    cloud.publish_base_ami()
    closed, public, behind_nat = (make_subnet(cloud, gateway=each) for each in (None, "internet", "nat"))
    baking = {"private": True, "ami": None}
    assert look({"subnetId": public})[1] == look({"subnetId": behind_nat, **baking})[1] == ""
    assert "no route to an internet gateway" in look({"subnetId": behind_nat})[1]
    assert "no route to s3, ssm, ssmmessages, autoscaling" in look({"subnetId": public, "private": True})[1]
    assert "no route to the image's registry" in look({"subnetId": closed, **baking})[1]
    assert "no route to the image's registry" in look(baking)[1]
    assert f"a bake in {public} would get no public address" in look({"subnetId": public, "ami": None})[1]
    cloud.ec2.modify_subnet_attribute(SubnetId=public, MapPublicIpOnLaunch={"Value": True})
    assert look({"subnetId": public, "ami": None})[1] == ""


def test_the_tunnels_plugin_is_needed_only_without_a_range(look, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "install AWS's session-manager-plugin" in look()[1]
    assert look({"allowedCidrs": ["203.0.113.7"]})[1] == ""
    assert "session-manager-plugin" in look(verify=False)[2][0]


def test_a_check_that_lacks_permission_warns_and_goes_on(look, cloud):
    cloud.answer(400, GetServiceQuota=DENIED, GetProducts=DENIED)
    _, problems, warnings = look()
    assert (problems, len(warnings)) == ("", 2)
    assert warnings[0].startswith("Could not check the vCPU quota, and went on. AccessDeniedException")


def test_without_credentials_it_says_so(look, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "aws: NoCredentialsError" in look()[1]
