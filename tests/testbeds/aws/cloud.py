"""A pretend AWS account on loopback, and the variables that point every SDK at it."""

import json
import os
import re
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import boto3

from tests.testbeds.commands import ROOT, environment, eventually

ACCOUNT = "123456789012"
REGION = "us-east-1"
PLUGINS = Path(__file__).parent / "bin"


def price_list(dollars):
    product = {
        "terms": {"OnDemand": {"a": {"priceDimensions": {"b": {"pricePerUnit": {"USD": str(dollars)}}}}}}
    }
    return {"PriceList": [json.dumps(product)]}


class Cloud:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as reserved:
            port = reserved.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.env = {
            **dict.fromkeys(name for name in os.environ if name.startswith("AWS_")),
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "ambient-key",
            "AWS_SECRET_ACCESS_KEY": "ambient-secret",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(folder / "config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(folder / "credentials"),
            # S3 Control puts the account's id before the host name. As a proxy, moto answers that too.
            "HTTP_PROXY": self.url,
            "NO_PROXY": "127.0.0.1,localhost",
            "TESTBED_PYTHON": sys.executable,
            "PATH": f"{PLUGINS}{os.pathsep}{os.environ['PATH']}",
        }
        with (folder / "moto.log").open("w") as log:
            self._server = subprocess.Popen(
                [sys.executable, "-m", "tests.testbeds.aws.server", str(port)],
                cwd=ROOT,
                env=environment({"MOTO_IAM_LOAD_MANAGED_POLICIES": "true", "AWS_ENDPOINT_URL": self.url}),
                stdout=log,
                stderr=log,
            )
        self._session = boto3.Session("test-key", "test-secret", region_name=REGION)
        self._clients = {}
        eventually(self._answers)

    def __getattr__(self, service):
        if service not in self._clients:
            self._clients[service] = self._session.client(service, endpoint_url=self.url)
        return self._clients[service]

    def reset(self):
        self._post("/moto-api/reset", {})
        self._post("/testbed", {"reset": True, "take_calls": True})

    def calls(self):
        """Those made since the last time of asking, by anyone but the test itself."""
        made = json.loads(self._post("/testbed", {"take_calls": True}))["calls"]
        return [call for call in made if call["key"] != "test-key"]

    def image_builder(self, kind=""):
        """Its resources of a kind, such as `component/`."""
        resources = json.loads(self._post("/testbed", {}))["image_builder"]
        return [each for arn, each in resources.items() if arn.rpartition(":")[2].startswith(kind)]

    def publish_base_ami(self):
        """Under the name of AWS's public parameter, which moto lacks."""
        self._post("/testbed", {"base_ami": self.stock_ami()})

    def make_bakes_fail(self, fail=True):
        self._post("/testbed", {"bakes_fail": fail})

    def sell_out(self, *patterns):
        """Launches fail whose "TYPE ZONE MARKET" matches one, where the market is spot or on-demand."""
        self._post("/testbed", {"sold_out": patterns})

    def occupy(self, groups):
        """The deletion of these groups takes until they are named no longer."""
        self._post("/testbed", {"occupied": groups})

    def expire(self, key):
        self._post("/testbed", {"expired": [key]})

    def hold_to_role(self, key, role):
        """From now on S3 refuses that access key whatever the role may not do."""
        self._post("/testbed", {"roles": {key: self.iam.get_role(RoleName=role)["Role"]["Arn"]}})

    def role_policy(self, role):
        return self.iam.get_role_policy(RoleName=role, PolicyName="daskup")["PolicyDocument"]

    def answer(self, status=200, **bodies):
        """Sets the answers to operations. None hands one back to moto."""
        texts = {name: body if isinstance(body, str) else json.dumps(body) for name, body in bodies.items()}
        self._post(
            "/testbed",
            {"answers": {name: bodies[name] is not None and [status, text] for name, text in texts.items()}},
        )

    def allow_sessions(self):
        session = {"SessionId": "session-1", "TokenValue": "session-token", "StreamUrl": "wss://ssm.invalid"}
        self.answer(StartSession=session, ResumeSession=session, TerminateSession={})

    def stock_ami(self):
        wanted = [{"Name": "architecture", "Values": ["x86_64"]}, {"Name": "name", "Values": ["ubuntu*"]}]
        return self.ec2.describe_images(Filters=wanted)["Images"][0]["ImageId"]

    def instances(self):
        found = self.ec2.describe_instances(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
        return [instance for each in found["Reservations"] for instance in each["Instances"]]

    def groups(self):
        """By the end of their names: head, nodes and on-demand-nodes."""
        found = self.autoscaling.describe_auto_scaling_groups()["AutoScalingGroups"]
        return {
            re.search(r"head$|(on-demand-)?nodes$", group["AutoScalingGroupName"])[0]: group
            for group in found
        }

    def capacities(self):
        return {name: group["DesiredCapacity"] for name, group in self.groups().items()}

    def leftovers(self):
        ours = [{"Name": "tag-key", "Values": ["daskup:cluster"]}]
        found = {
            "instances": self.instances(),
            "groups": self.groups(),
            "templates": self.ec2.describe_launch_templates()["LaunchTemplates"],
            "vpcs": self.ec2.describe_vpcs(Filters=ours)["Vpcs"],
            "security groups": self.ec2.describe_security_groups(Filters=ours)["SecurityGroups"],
            "addresses": self.ec2.describe_addresses()["Addresses"],
            "buckets": self.s3.list_buckets()["Buckets"],
            "bakes": [each["arn"] for each in self.image_builder() if "state" not in each],
            "log groups": self.logs.describe_log_groups()["logGroups"],
            "roles": self.iam.list_roles()["Roles"],
            "profiles": self.iam.list_instance_profiles()["InstanceProfiles"],
            "parameters": self.ssm.get_parameters_by_path(Path="/daskup", Recursive=True)["Parameters"],
        }
        return {kind: things for kind, things in found.items() if things}

    def template(self, part):
        mixed = (group := self.groups()[part]).get("MixedInstancesPolicy")
        named = mixed["LaunchTemplate"]["LaunchTemplateSpecification"] if mixed else group["LaunchTemplate"]
        template = named["LaunchTemplateId"]
        found = self.ec2.describe_launch_template_versions(LaunchTemplateId=template, Versions=["$Latest"])
        return found["LaunchTemplateVersions"][0]["LaunchTemplateData"]

    def close(self):
        self._server.kill()
        self._server.wait()

    def _post(self, path, body):
        request = urllib.request.Request(
            self.url + path, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60).read()

    def _answers(self):
        assert self._server.poll() is None
        with suppress(OSError):
            return self._post("/testbed", {})
        return None
