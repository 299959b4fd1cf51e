"""The real dask-cloudprovider against moto. Its instances' own start commands run on a real engine."""

import base64
import os
import subprocess
import threading
from contextlib import closing

import dask
import pytest
import yaml
from distributed import Client

import daskup
from tests.testbeds.aws.company import make_key
from tests.testbeds.commands import environment, execute
from tests.testbeds.daily import visit
from tests.testbeds.docker import image, tools


class Instances:
    def __init__(self, cloud, engine):
        self.user_data = {}
        path = os.pathsep.join([str(tools.AWS_CLI_BIN), engine.env["PATH"]])
        self._env = environment({**cloud.env, **engine.env, "PATH": path, "AWS_ACCESS_KEY_ID": "node-key"})
        self._cloud, self._engine, self._addresses, self._containers = cloud, engine, [], []
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._boot_new_ones)
        self._thread.start()

    def close(self):
        self._done.set()
        self._thread.join()
        if containers := self._engine.docker("ps", "--quiet").stdout.split():
            self._engine.docker("kill", *containers, expect=None)
        for process in self._containers:
            process.wait(60)
        for address in self._addresses:
            execute("ip", "address", "delete", f"{address}/32", "dev", "lo")

    def _boot_new_ones(self):
        while not self._done.wait(0.5):
            for instance in self._cloud.instances():
                name, address = instance["InstanceId"], instance["PrivateIpAddress"]
                if name not in self.user_data:
                    found = self._cloud.ec2.describe_instance_attribute(InstanceId=name, Attribute="userData")
                    self.user_data[name] = base64.b64decode(found["UserData"]["Value"]).decode()
                    # Only the private address exists here, as only that one is open to workers.
                    execute("ip", "address", "add", f"{address}/32", "dev", "lo")
                    self._addresses.append(address)
                    steps = yaml.safe_load(self.user_data[name])["runcmd"]
                    (command,) = [step for step in steps if "shutdown" not in step]
                    self._containers.append(subprocess.Popen(["sh", "-c", command], env=self._env))


def stored_scripts(cloud, outputs):
    listed = cloud.s3.list_objects_v2(Bucket=outputs["bucket"], Prefix="boot/").get("Contents", [])
    return [cloud.s3.get_object(Bucket=outputs["bucket"], Key=each["Key"])["Body"].read() for each in listed]


@pytest.fixture(autouse=True)
def own_dask_config():
    """The library puts its certificates in Dask's global config."""
    with dask.config.set({"distributed.comm": dask.config.merge(dask.config.get("distributed.comm"))}):
        yield


@pytest.mark.timeout(900)
@pytest.mark.filterwarnings("ignore:Creating your cluster is taking")
@pytest.mark.long
def test_an_ec2_cluster_from_a_laptop_and_what_destroy_does_about_it(stack, cloud, engine):
    cloud.allow_sessions()
    aws = {"ami": cloud.stock_ami(), "kmsKeyId": make_key(cloud)}
    stack.configure(workers=0, gpu="none", image=image.TAG, aws=aws)
    stack.up()
    outputs = stack.outputs()

    with closing(Instances(cloud, engine)) as instances:
        options = {"n_workers": 1, "worker_options": {"memory-limit": "1GB"}, "timeout": 120}
        options["env_vars"] = {"TOKEN": (token := 'it\'s "$HOME"\nand: more')}
        dask.config.set({"distributed.comm.retry.count": 7})
        with daskup.ec2_cluster(outputs=outputs, **options) as cluster, Client(cluster) as client:
            assert cluster.scheduler_address.startswith("tls://127.0.0.1:")
            assert client.submit(sum, [1, 2]).result() == 3
            seen = client.submit(
                lambda: (os.environ["TOKEN"], dask.config.get("distributed.comm.retry.count"))
            )
            assert seen.result() == (token, 7)
            scripts = b"\n".join(stored_scripts(cloud, outputs)).decode()
            # The containers share this machine's loopback.
            assert visit(client.dashboard_link.replace("/status", "/health")) == (200, "ok")
            ports = [8787, *client.run(lambda dask_worker: dask_worker.http_server.port).values()]
            assert [visit(f"http://127.0.0.1:{port}/health")[0] for port in ports] == [403, 403]
            for instance in cloud.instances():
                assert (instance["ImageId"], instance["SubnetId"]) == (outputs["amiId"], outputs["subnetId"])
    assert not cloud.instances()
    assert "--idle-timeout 1800s" in scripts
    assert "tls://10.86." in scripts
    assert len(instances.user_data) == 2
    for user_data in instances.user_data.values():
        ((name, (timer, start, end)),) = yaml.safe_load(user_data).items()
        assert (name, timer, end) == ("runcmd", "shutdown -h +720", "shutdown -h now")
        # That leaves no room for a key, and the nodes' role may read under boot/.
        assert (len(start) < 300, f"s3://{outputs['bucket']}/boot/" in start) == (True, True)
    for launch in [call["parameters"] for call in cloud.calls() if call["operation"] == "RunInstances"]:
        assert launch["MetadataOptions.HttpTokens"] == "required"
        assert launch["BlockDeviceMapping.1.Ebs.Encrypted"] == "true"
        assert launch["BlockDeviceMapping.1.Ebs.KmsKeyId"] == aws["kmsKeyId"]
        assert launch["NetworkInterface.1.SecurityGroupId.1"] == outputs["securityGroupId"]
        assert launch["IamInstanceProfile.Name"] == outputs["instanceProfile"]

    with pytest.raises(daskup.ClusterError, match="did not answer in time"):
        daskup.ec2_cluster(outputs=outputs, timeout=1)
    assert not cloud.instances()
    refusal = "<R><Errors><Error><Code>VcpuLimitExceeded</Code><Message>no</Message></Error></Errors></R>"
    cloud.answer(400, RunInstances=refusal)
    with pytest.raises(daskup.ClusterError, match=r"^VcpuLimitExceeded"):
        daskup.ec2_cluster(outputs=outputs)
    cloud.answer(RunInstances=None)
    with pytest.raises(daskup.UsageError, match="'A B' is not a variable's name"):
        daskup.ec2_cluster(outputs=outputs, env_vars={"A B": "1"})
    assert stored_scripts(cloud, outputs) == []

    # As a killed client leaves them, beside someone else's.
    kwargs = outputs["ec2ClusterKwargs"]
    tags = [
        {
            "ResourceType": "instance",
            "Tags": [{"Key": key, "Value": value} for key, value in kwargs["instance_tags"].items()],
        }
    ]
    cloud.ec2.run_instances(
        ImageId=kwargs["ami"], MinCount=2, MaxCount=2, SubnetId=kwargs["subnet_id"], TagSpecifications=tags
    )
    (strangers,) = cloud.ec2.run_instances(ImageId=kwargs["ami"], MinCount=1, MaxCount=1)["Instances"]
    stack.pulumi("destroy", "--yes", "--skip-preview")
    assert [instance["InstanceId"] for instance in cloud.instances()] == [strangers["InstanceId"]]
