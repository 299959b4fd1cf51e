import hashlib
import json
from pathlib import Path

import pytest

from daskup.backends.aws.account import Account, account_for_client
from daskup.backends.aws.identity import Identity
from daskup.errors import ClusterError
from tests.testbeds.aws.cloud import ACCOUNT, REGION
from tests.testbeds.aws.policies import not_allowed_by


def role(name, account=ACCOUNT, **more):
    return {"roleArn": f"arn:aws:iam::{account}:role/{name}", **more}


@pytest.fixture
def team_profile(cloud):
    path = Path(cloud.env["AWS_SHARED_CREDENTIALS_FILE"])
    path.write_text("[team]\naws_access_key_id = team-key\naws_secret_access_key = team-secret\n")
    yield "team"
    path.unlink()


def test_roles_are_assumed_in_order_from_the_profile(cloud, team_profile):
    roles = [
        role("first", externalId="knock", duration="20m"),
        role("second", "999999999999", sessionName="ci"),
    ]
    caller = Account(Identity(region=REGION, profile=team_profile, assumeRoles=roles)).caller
    assert caller["Arn"] == "arn:aws:sts::999999999999:assumed-role/second/ci"
    first, second, _ = cloud.calls()
    assert (first["key"], first["parameters"]["ExternalId"], first["parameters"]["DurationSeconds"]) == (
        "team-key",
        "knock",
        "1200",
    )
    assert second["key"].startswith("ASIA")


def test_keys_and_a_web_identity_are_used(cloud, tmp_path):
    assert Account(Identity(region=REGION, accessKey="given-key", secretKey="x")).caller
    assert [call["key"] for call in cloud.calls()] == ["given-key"]
    (tmp_path / "token").write_text("a-token")
    web = role("ci", webIdentityTokenFile=str(tmp_path / "token"))
    assert "assumed-role/ci/" in Account(Identity(region=REGION, assumeRoleWithWebIdentity=web)).caller["Arn"]


def test_the_region_is_chosen_as_the_provider_does(monkeypatch, tmp_path):
    (tmp_path / "config").write_text("[profile team]\nregion = eu-west-1\n")

    def region(**given):
        account = Account(
            Identity(
                profile="team",
                sharedConfigFiles=[f"{tmp_path}/config"],
                accessKey="a",
                secretKey="b",
                **given,
            )
        )
        assert account.client("sts").meta.region_name == account.region
        return account.region

    for name in ("AWS_REGION", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name, raising=False)
    assert region() == "eu-west-1"
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-2")
    assert region() == "eu-west-2"
    monkeypatch.setenv("AWS_REGION", "eu-west-3")
    assert (region(), region(region="us-east-2")) == ("eu-west-3", "us-east-2")


def test_a_profile_from_aws_login_works(monkeypatch, tmp_path):
    session = f"arn:aws:iam::{ACCOUNT}:user/alice"
    keys = {"accessKeyId": "login-key", "secretAccessKey": "x", "sessionToken": "y", "accountId": ACCOUNT}
    token = dict.fromkeys(("refreshToken", "dpopKey", "clientId"), "unused")
    token["accessToken"] = keys | {"expiresAt": "2100-01-01T00:00:00Z"}
    (tmp_path / f"{hashlib.sha256(session.encode()).hexdigest()}.json").write_text(json.dumps(token))
    (tmp_path / "config").write_text(f"[profile alice]\nlogin_session = {session}\n")
    monkeypatch.setenv("AWS_LOGIN_CACHE_DIRECTORY", str(tmp_path))
    identity = Identity(region=REGION, profile="alice", sharedConfigFiles=[f"{tmp_path}/config"])
    assert Account(identity).frozen_credentials().access_key == "login-key"


@pytest.mark.long
def test_a_colleague_uses_their_own_credentials_but_only_for_the_same_account(cloud):
    deployers = Identity(region=REGION, profile="not-on-this-machine")
    assert account_for_client(deployers, ACCOUNT).identity.profile is None
    with pytest.raises(ClusterError, match=f"account 999999999999, but .* those of account {ACCOUNT}"):
        account_for_client(deployers, "999999999999")


@pytest.mark.long
def test_a_components_own_provider_and_other_resources_outputs(stack, cloud, team_profile):
    stack.provider = {}
    (stack.folder / "__main__.py").write_text(f"""
import pulumi
import pulumi_aws as aws
from daskup.infra import DaskCluster

provider = aws.Provider("team", region="{REGION}", profile="team", s3_use_path_style=True)
own = pulumi.ResourceOptions(provider=provider)
vpc = aws.ec2.Vpc("vpc", cidr_block="10.1.0.0/16", opts=own)
place = dict(vpc_id=vpc.id, cidr_block="10.1.0.0/24", availability_zone="{REGION}b")
subnet = aws.ec2.Subnet("subnet", **place, opts=own)
lake = aws.s3.Bucket("lake", bucket="our-lake", opts=own)
settings = dict(vpc_id=vpc.id, subnet_id=subnet.id, buckets=[lake.bucket], private=True)
settings["ami"] = "{cloud.stock_ami()}"
cluster = DaskCluster(
    "etl", target="aws", workers=2, aws=settings, preflight=False, verify=False,
    opts=pulumi.ResourceOptions(providers=[provider]),
)
for name, value in cluster.outputs.items():
    pulumi.export(name, value)
""")
    stack.write_stack_file("")
    stack.pulumi("up", "--yes")
    outputs = stack.outputs()
    assert outputs["schedulerAddress"].startswith("tls://10.1.0.")
    assert not cloud.ec2.describe_addresses()["Addresses"]
    assert cloud.template("nodes")["NetworkInterfaces"][0]["AssociatePublicIpAddress"] is False
    assert cloud.groups()["nodes"]["VPCZoneIdentifier"] == outputs["subnetId"]
    assert "our-lake" in json.dumps(
        cloud.iam.get_role_policy(RoleName=outputs["instanceProfile"], PolicyName="daskup")
    )

    cloud.allow_sessions()
    calls = cloud.calls()
    stack.smoke(expect=1)  # No node boots here, but it gets as far as the tunnel.
    calls += (connecting := cloud.calls())
    assert not_allowed_by("connector", connecting) == set()
    stack.pulumi("destroy", "--yes", "--skip-preview")
    calls += cloud.calls()
    assert {"StartSession", "TerminateSession", "SetDesiredCapacity"} <= {call["operation"] for call in calls}
    assert {call["key"] for call in calls} == {"team-key"}
    assert not cloud.instances()
