"""A stack on AWS moves from private state to S3 and KMS, on moto."""

import pytest
import yaml

from tests.testbeds import daily, policy
from tests.testbeds.aws.cloud import REGION

WARNING = "kept in your private state, where CI and colleagues cannot see it"


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_cloud_stack_is_warned_of_moved_and_checked_for_drift(stack, cloud, tmp_path):
    stack.without_backend()
    aws = {"ami": cloud.stock_ami(), "allowedCidrs": ["203.0.113.7/32"]}
    pack = policy.copy_pack(tmp_path)
    stack.configure(aws=aws, maxLifetime="never")
    assert "It could bill for ever" in stack.daskup("up", "--yes", "--policy-pack", pack, expect=1).output
    assert not cloud.instances()
    stack.configure(aws=aws)
    assert WARNING in stack.daskup("up", "--yes", "--policy-pack", pack).output

    cloud.s3.create_bucket(Bucket="team-state")
    key = cloud.kms.create_key()["KeyMetadata"]["KeyId"]
    reach = f"region={REGION}&endpoint={cloud.url}"
    url, provider = f"s3://team-state?{reach}&s3ForcePathStyle=true", f"awskms://{key}?{reach}"
    stack.daskup("move-state", url, "--secrets-provider", provider)
    assert yaml.safe_load(stack.stack_file.read_text())["secretsprovider"] == provider
    stored = cloud.s3.get_object(Bucket="team-state", Key=".pulumi/stacks/analytics/dev.json")["Body"].read()
    assert (b'"type": "cloud"' in stored, b"ciphertext" in stored, b"PRIVATE KEY" in stored) == (
        True,
        True,
        False,
    )

    stack.env["DASKUP_HOME"] = tmp_path / "colleague"
    assert daily.status(stack)["state"] == "starting"
    assert "Still billing until `destroy`: the head's public IPv4" in stack.daskup("stop").stdout
    assert not cloud.instances()
    said = stack.daskup("drift").output
    assert WARNING not in said
    rules = cloud.ec2.describe_security_group_rules()["SecurityGroupRules"]
    (rule,) = [each for each in rules if each.get("CidrIpv4") == "203.0.113.7/32"]
    cloud.ec2.revoke_security_group_ingress(
        GroupId=rule["GroupId"], SecurityGroupRuleIds=[rule["SecurityGroupRuleId"]]
    )
    assert "cluster-from-203.0.113.7/32" in stack.daskup("drift", expect=1).output
    stack.daskup("up", "--yes", "--refresh")
    stack.daskup("drift")
    stack.daskup("down", "--yes")
