"""The real Pulumi engine and the real terraform-provider-aws, applied to moto."""

import base64
import json
import time

import pytest

from daskup.infra.aws.rights import allow
from daskup.node.files.job_folder import SCRIPT, JobRecord
from tests.testbeds.aws import image_builder
from tests.testbeds.aws.cloud import ACCOUNT
from tests.testbeds.aws.company import keys_in_use, make_key, make_policy
from tests.testbeds.aws.policies import example, needless_statements, not_allowed_by
from tests.testbeds.faults import cut_short, means

MY_ADDRESS = "203.0.113.7/32"


def inbound(cloud, group):
    rules = cloud.ec2.describe_security_group_rules(Filters=[{"Name": "group-id", "Values": [group]}])
    return {
        rule.get("CidrIpv4") or rule["ReferencedGroupInfo"]["GroupId"]: rule
        for rule in rules["SecurityGroupRules"]
        if not rule["IsEgress"]
    }


def plan_of(cloud, outputs, role):
    return json.load(cloud.s3.get_object(Bucket=outputs["bucket"], Key=f"boot/{role}.json")["Body"])


def instance_ids(cloud):
    return {instance["InstanceId"] for instance in cloud.instances()}


@pytest.mark.timeout(900)
def test_from_up_to_destroy(stack, cloud):
    key = make_key(cloud)
    cloud.kms.create_alias(AliasName="alias/analytics", TargetKeyId=key)
    boundary, extra = make_policy(cloud, "boundary", "*"), make_policy(cloud, "glue", "glue:Get*")
    aws = {
        "kmsKeyId": "alias/analytics",
        "permissionsBoundary": boundary,
        "policyArns": [extra],
        "instanceType": "g4dn.12xlarge",
        "ami": cloud.stock_ami(),
        "allowedCidrs": [MY_ADDRESS],
        "buckets": ["lake", {"name": "results", "writable": True}],
        "spot": True,
        "tags": {"team": "data"},
    }
    secret = 'it\'s "$HOME"\nhunter2'
    settings = {"env": {"TOKEN": secret}, "workerOptions": {"rmm-managed-memory": True}, "aws": aws}
    stack.configure(workers=12, **settings)
    said = stack.pulumi("up", "--yes").output
    assert f"AWS account {ACCOUNT}, us-east-1" in said
    assert "12 workers on 3 x g4dn.12xlarge" in said
    outputs = stack.outputs()
    assert cloud.capacities() == {"head": 1, "nodes": 2}

    (address,) = cloud.ec2.describe_addresses()["Addresses"]
    assert outputs["schedulerAddress"] == f"tls://{address['PublicIp']}:8786"
    assert outputs["connection"]["expected"]["bucket"] == "s3://results"
    assert outputs["dashboardUrl"] == f"http://{address['PublicIp']}:8787/status"
    rules = inbound(cloud, outputs["securityGroupId"])
    assert set(rules) == {MY_ADDRESS, outputs["securityGroupId"]}
    assert (rules[MY_ADDRESS]["FromPort"], rules[MY_ADDRESS]["ToPort"]) == (8786, 8787)

    (interface,) = cloud.ec2.describe_network_interfaces(NetworkInterfaceIds=[address["NetworkInterfaceId"]])[
        "NetworkInterfaces"
    ]
    plan = plan_of(cloud, outputs, "node")
    assert f"tls://{interface['PrivateIpAddress']}:8786" in plan["workers"]["arguments"]
    assert "--rmm-managed-memory" in plan["workers"]["arguments"]
    assert (plan["workers"]["count"], plan["env"]["TOKEN"]) == (4, secret)

    for part in ("head", "nodes"):
        template = cloud.template(part)
        disk = template["BlockDeviceMappings"][0]["Ebs"]
        assert (disk["Encrypted"], disk["VolumeType"], disk["VolumeInitializationRate"]) == (True, "gp3", 300)
        assert template["MetadataOptions"]["HttpTokens"] == "required"
        assert ("InstanceMarketOptions" in template) is (part == "nodes")
        public = base64.b64decode(template["UserData"]).decode() + stack.pulumi("stack", "export").stdout
        assert not [word for word in ("PRIVATE KEY", "hunter2", "ambient-") if word in public]
        (end,) = cloud.autoscaling.describe_scheduled_actions(
            AutoScalingGroupName=cloud.groups()[part]["AutoScalingGroupName"]
        )["ScheduledUpdateGroupActions"]
        assert end["DesiredCapacity"] == 0
        assert 0 < end["StartTime"].timestamp() - time.time() - 12 * 3600 <= 300
    assert "ambient-" not in json.dumps(outputs)
    assert all({"Key": "team", "Value": "data"} in instance["Tags"] for instance in cloud.instances())
    stored = cloud.ssm.get_parameters_by_path(Path="/daskup", Recursive=True)["Parameters"]
    assert [
        each["Name"] for each in stored if "client" in each["Name"] or each["Type"] != "SecureString"
    ] == []

    assert keys_in_use(cloud, outputs["bucket"]) == {key}

    role = {"RoleName": outputs["instanceProfile"]}
    assert cloud.iam.get_role(**role)["Role"]["PermissionsBoundary"]["PermissionsBoundaryArn"] == boundary
    (attached,) = cloud.iam.list_attached_role_policies(**role)["AttachedPolicies"]
    assert attached["PolicyArn"] == extra
    statements = cloud.role_policy(outputs["instanceProfile"])["Statement"]
    objects = ("arn:aws:s3:::lake/*", "arn:aws:s3:::results/*")
    assert allow(["s3:GetObject", "s3:GetObjectVersion"], *objects) in statements
    assert [each["Resource"] for each in statements if "s3:DeleteObject" in each["Action"]] == [
        ["arn:aws:s3:::results/*"]
    ]
    unbounded = [each for each in statements if each["Resource"] == ["*"] and "Condition" not in each]
    assert {action for each in unbounded for action in each["Action"] if not action.startswith("ssm")} == {
        "autoscaling:DescribeAutoScalingGroups",
        "autoscaling:DescribeScalingActivities",
    }

    stack.pulumi("up", "--yes", "--skip-preview", "--expect-no-changes")
    assert cut_short.unlock_would_find_every_resource(stack) == set()

    first = instance_ids(cloud)
    stack.configure(workers=18, maxLifetime="never", **settings)
    updated = ("cluster-job-guard", "cluster-results", "cluster-nodes", "cluster-fleet")
    assert stack.preview() == dict.fromkeys(updated, "update")
    assert "2 GPUs would bill unused" in stack.up().output
    assert first < instance_ids(cloud)
    assert cloud.capacities() == {"head": 1, "nodes": 4}
    assert plan_of(cloud, outputs, "head")["workers"]["env"] == {"CUDA_VISIBLE_DEVICES": "0,1"}
    assert not cloud.autoscaling.describe_scheduled_actions()["ScheduledUpdateGroupActions"]

    # It stops itself as a node would, and someone deletes a rule.
    for group in cloud.groups().values():
        cloud.autoscaling.execute_policy(
            AutoScalingGroupName=group["AutoScalingGroupName"],
            PolicyName=group["AutoScalingGroupName"] + "-stop",
        )
    assert not cloud.instances()
    assert "were set to zero" in stack.smoke(expect=1)["checks"]["scheduler"]["detail"]
    cloud.s3.create_multipart_upload(Bucket=outputs["bucket"], Key="nodes/jobs/lost/files/model")
    stack.up()
    assert "Uploads" not in cloud.s3.list_multipart_uploads(Bucket=outputs["bucket"])
    assert (len(cloud.instances()), stack.outputs()["schedulerAddress"]) == (5, outputs["schedulerAddress"])
    running = instance_ids(cloud)
    cloud.ec2.revoke_security_group_ingress(
        GroupId=outputs["securityGroupId"], SecurityGroupRuleIds=[rules[MY_ADDRESS]["SecurityGroupRuleId"]]
    )
    stack.pulumi("up", "--yes", "--skip-preview", "--refresh")
    assert MY_ADDRESS in inbound(cloud, outputs["securityGroupId"])
    assert instance_ids(cloud) == running

    bucket = outputs["bucket"]
    for job, collected in (("read", True), ("unread", False)):
        record = JobRecord(job, SCRIPT, "job.py", [], None, 1, 2, 0, collected)
        for name, text in (("job.json", json.dumps(vars(record))), ("stdout", "text")):
            cloud.s3.put_object(Bucket=bucket, Key=f"nodes/jobs/{job}/{name}", Body=text)
    said = stack.pulumi("destroy", "--yes", "--skip-preview").output
    assert f"job unread, which nobody has fetched. They are in s3://{bucket}/nodes/jobs/, which bills" in said
    assert f"aws s3 rb --force s3://{bucket}" in said
    assert set(cloud.leftovers()) == {"buckets"}
    left = [each["Key"] for each in cloud.s3.list_objects_v2(Bucket=bucket)["Contents"]]
    assert left == ["nodes/jobs/unread/job.json", "nodes/jobs/unread/stdout"]
    calls, policy = cloud.calls(), example("deployer")
    assert not_allowed_by(policy, calls) == set()
    # The replay can fail: without any one of these, it does.
    needed = {"Look", "Network", "Launch", "Groups", "Bucket", "Keys", "Encrypt", "Roles", "ServiceRoles"}
    assert needed.isdisjoint(needless_statements(policy, calls))


@pytest.mark.long
@pytest.mark.timeout(900)
def test_an_ami_is_baked_once_kept_adopted_and_removed(stack, cloud):
    cloud.publish_base_ami()
    image = f"{ACCOUNT}.dkr.ecr.us-east-1.amazonaws.com/team/rapids:26.10"
    inputs = {"image": image, "packages": ["xgboost>=3"]}

    def baked():
        return [each["ImageId"] for each in cloud.ec2.describe_images(Owners=["self"])["Images"]]

    stack.configure(workers=0, **inputs)
    assert "An AMI is baked first, on a g4dn.xlarge" in stack.pulumi("up", "--yes").output
    outputs = stack.outputs()
    assert (baked(), outputs["schedulerAddress"], cloud.groups()) == ([outputs["amiId"]], "", {})
    (builder,) = [
        role["RoleName"] for role in cloud.iam.list_roles()["Roles"] if not role["RoleName"].endswith("-node")
    ]
    rights = cloud.iam.get_role_policy(RoleName=builder, PolicyName="daskup")["PolicyDocument"]
    assert f"arn:aws:ecr:us-east-1:{ACCOUNT}:repository/team/rapids" in json.dumps(rights)
    assert "runs no scheduler" in stack.smoke(expect=1)["checks"]["scheduler"]["detail"]

    stack.configure(workers=2, aws={"placementGroup": True}, **inputs)
    changes = stack.preview()
    assert changes["cluster-placement"] == "create"
    assert not [name for name in changes if "bake" in name or name == "cluster-ami"]
    stack.configure(workers=0, image=image, packages=["lightgbm"])
    assert "create" in {operation for name, operation in stack.preview().items() if "bake" in name}

    image_builder.register_ami(
        {"daskup:cluster": outputs["bucket"]}
    )  # As a bake that failed its test leaves one.
    assert f"Kept the AMI {outputs['amiId']}" in stack.pulumi("destroy", "--yes", "--skip-preview").output
    assert (cloud.leftovers(), baked()) == ({}, [outputs["amiId"]])

    (kept,) = cloud.ec2.describe_images(ImageIds=baked())["Images"]
    stack.configure(workers=0, aws={"keepAmi": False, "private": True}, **inputs)
    assert "baked earlier from the same inputs" in stack.up().output
    assert stack.outputs()["amiId"] == outputs["amiId"] == baked()[0]
    assert cut_short.unlock_would_find_every_resource(stack) == set()
    assert (
        len(cloud.ec2.describe_vpc_endpoints()["VpcEndpoints"]),
        cloud.ec2.describe_internet_gateways()["InternetGateways"],
    ) == (4, [])
    stack.pulumi("destroy", "--yes", "--skip-preview")
    snapshots = [each["SnapshotId"] for each in cloud.ec2.describe_snapshots()["Snapshots"]]
    assert baked() == []
    assert kept["BlockDeviceMappings"][0]["Ebs"]["SnapshotId"] not in snapshots
    assert not_allowed_by("deployer", cloud.calls()) == set()


@pytest.mark.long
def test_newer_scripts_reach_a_failed_bake_and_leave_a_finished_one(stack, cloud):
    program = stack.folder / "__main__.py"
    current = program.read_text()
    with_other_scripts = f"from daskup.ami import recipe\nrecipe._SHIPPED = recipe._SHIPPED[1:]\n{current}"
    stack.configure(workers=0, aws={"baseAmi": cloud.stock_ami()})
    program.write_text(with_other_scripts)
    cloud.make_bakes_fail()
    assert "The component failed" in stack.up(expect="failure").output
    assert "pull-image.sh" not in cloud.image_builder("component/")[0]["data"]

    program.write_text(current)
    cloud.make_bakes_fail(False)
    stack.up()
    (component,) = cloud.image_builder("component/")
    (baked,) = [each for each in cloud.image_builder("image/") if "outputResources" in each]
    assert "pull-image.sh" in component["data"]
    assert baked["imageRecipe"]["components"][0]["componentArn"] == component["arn"]

    program.write_text(with_other_scripts)
    assert stack.preview() == {}
    assert not_allowed_by("deployer", cloud.calls()) == set()


@pytest.mark.long
def test_after_a_killed_up_aws_holds_the_lifetime_and_destroy_recovers(stack, cloud):
    stack.configure(workers=2, verify=True, aws={"ami": cloud.stock_ami()})
    means.interrupt(stack, "up", " s] ", "kill")
    assert len(cloud.instances()) == 2
    assert len(cloud.autoscaling.describe_scheduled_actions()["ScheduledUpdateGroupActions"]) == 2
    stack.pulumi("cancel", "--yes")
    stack.pulumi("destroy", "--yes", "--skip-preview")
    assert cloud.leftovers() == {}
