"""Up, run, scale, stop and down on booted nodes, with every call replayed through an IAM simulator."""

import json

import pytest

from daskup.ami.recipe import BAKED_IMAGE
from daskup.backends.registry import backend_of
from daskup.infra.aws.rights import node_statements
from tests.testbeds.aws import image_builder
from tests.testbeds.aws.cloud import price_list
from tests.testbeds.aws.company import ROLE, Company, keys_in_use
from tests.testbeds.aws.policies import example, needless_statements, not_allowed_by, scope_of
from tests.testbeds.commands import eventually
from tests.testbeds.docker import image

PASSWORD = "hunter2-of-the-index"
INDEX = f"https://me:{PASSWORD}@packages.invalid/simple"


@pytest.fixture
def baked_image(engine):
    """Only Image Builder's records are made here, and no machine runs the component."""
    engine.docker("tag", image.TAG, BAKED_IMAGE)
    yield
    engine.docker("rmi", BAKED_IMAGE, expect=None)


@pytest.mark.long
@pytest.mark.timeout(2400)
def test_in_a_companys_account(stack, cloud, baked_image, machines, subtests):
    company = Company.set_up(cloud)
    before = cloud.leftovers()
    cloud.publish_base_ami()
    cloud.answer(GetServiceQuota={"Quota": {"Value": 64}}, GetProducts=price_list(1))
    cloud.hold_to_role("node-key", ROLE)

    def deploy(**settings):
        stack.configure(aws=company.settings, packageIndex=INDEX, **settings)
        return stack.up().output

    def as_colleague(command, *arguments):
        key = {"AWS_ACCESS_KEY_ID": "connector-key"}
        return stack.daskup(command, "--outputs", "outputs.json", *arguments, env=key).stdout

    said = deploy(workers=1, preflight=True)
    outputs = stack.outputs()
    with subtests.test("it makes no role and no network"):
        assert "Could not check" not in said
        assert "seems to lack" not in said
        standing = cloud.leftovers()
        assert not standing.keys() & {"vpcs", "security groups", "addresses"}
        assert (standing["roles"], standing["profiles"]) == (before["roles"], before["profiles"])
        (builder,) = cloud.image_builder("infrastructure-configuration/")
        assert (builder["instanceProfileName"], builder["securityGroupIds"]) == (ROLE, [company.group])
        assert cloud.template("nodes")["NetworkInterfaces"][0]["Groups"] == [company.group]
        assert cloud.template("head")["IamInstanceProfile"]["Arn"].endswith(f"/{ROLE}")
        assert outputs["ec2ClusterKwargs"]["security_groups"] == [company.group]
    with subtests.test("all is under the key"):
        (recipe,) = cloud.image_builder("image-recipe/")
        assert recipe["blockDeviceMappings"][0]["ebs"]["kmsKeyId"] == company.key
        assert keys_in_use(cloud, outputs["bucket"]) == {company.key}
    with subtests.test("only a parameter holds the password"):
        public = [said, stack.pulumi("stack", "export").stdout, json.dumps(cloud.image_builder())]
        assert not [text for text in public if PASSWORD in text]
        name = f"/daskup/{outputs['bucket']}/package-index"
        stored = cloud.ssm.get_parameter(Name=name, WithDecryption=True)["Parameter"]
        assert (stored["Type"], stored["Value"]) == ("SecureString", INDEX)

    (stack.folder / "outputs.json").write_text(json.dumps(outputs))
    (stack.folder / "job.py").write_text("open('total.txt', 'w').write('6')")
    job = as_colleague("run", "--detach", "--shared", "job.py").strip()
    # A node sends its logs only every few seconds.
    eventually(lambda: backend_of(stack.connection()).logs().nodes())
    assert as_colleague("logs")

    # The added node gives back its machine, and then the cluster stops itself.
    machines.fail_to_boot = True
    deploy(workers=2, verify=False)
    eventually(lambda: cloud.capacities() == {"head": 1, "nodes": 0}, 300)
    deploy(workers=1, verify=False, idleTimeout="5s")
    eventually(lambda: cloud.capacities() == {"head": 0, "nodes": 0}, 300)
    with subtests.test("the result is kept"):
        assert as_colleague("fetch", job, "total.txt") == "total.txt\n"
    stack.daskup("stop")
    image_builder.register_ami({"daskup:cluster": outputs["bucket"]})  # As a failed bake leaves one.
    stack.pulumi("destroy", "--yes", "--skip-preview")
    with subtests.test("nothing is left"):
        assert cloud.leftovers() == before

    calls = cloud.calls()
    own = node_statements(scope_of(cluster=outputs["bucket"], key_arn=company.key), None)
    # Without any other statement the replay fails. Neither SSM's agent nor a bake's instance runs here.
    of_bake = {"BakeCommands", "BakeComponent", "BakeProgram", "BakeLogs", "BakeLogFiles"}
    for key, policy, unused in (
        ("ambient-key", company.policy("company/deployer"), set()),
        ("connector-key", example("connector"), set()),
        ("node-key", company.policy("company/node"), {"BeTunnelledTo", *of_bake}),
        ("node-key", {"Version": "2012-10-17", "Statement": own}, {"ssm:UpdateInstanceInformation"}),
    ):
        with subtests.test(key):
            made = [call for call in calls if call["key"] == key]
            assert not_allowed_by(policy, made) == set()
            assert needless_statements(policy, made) == unused
