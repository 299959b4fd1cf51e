"""Boots moto's instances for real: their user data's own command runs here, on a real Docker engine."""

import base64
import os
import re
import shlex
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from daskup.node.deadlines import STOP_SECONDS
from tests.testbeds.commands import environment, execute
from tests.testbeds.docker import tools


class _MetadataHandler(BaseHTTPRequestHandler):
    """The part of IMDSv2 that gives spot notices. Each instance asks under its own id."""

    def do_PUT(self):
        is_valid = self.path.endswith("/latest/api/token")
        self._reply(
            200 if is_valid and self.headers["X-aws-ec2-metadata-token-ttl-seconds"] else 400, b"token"
        )

    def do_GET(self):
        notices = [f"/{each}/latest/meta-data/spot/instance-action" for each in self.server.reclaimed]
        status = 401 if self.headers["X-aws-ec2-metadata-token"] != "token" else 200
        self._reply(status if self.path in notices else 404, b'{"action": "terminate"}')

    def _reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Metadata(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _MetadataHandler)
        # The instances that have a spot notice.
        self.reclaimed = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def url(self, instance):
        return f"http://127.0.0.1:{self.server_port}/{instance}"

    def close(self):
        self.shutdown()
        self.server_close()


def unpack_user_data(user_data, root, metadata_url, python=tools.MACHINE_PYTHON):
    """Writes its files under `root`, with the machine's paths moved there too. Returns the unit's command."""
    for file in yaml.safe_load(user_data)["write_files"]:
        content = file["content"]
        if file["path"].endswith("settings.env"):
            content = re.sub(r"(?m)^(FOLDER|FAST_DISK|INSTANCE_ID_FILE)=", rf"\1={root}", content)
            content = re.sub(r"(?m)^METADATA_URL=.*", f"METADATA_URL={metadata_url}", content)
            content = re.sub(r"(?m)^PYTHON=.*", f"PYTHON={python}", content)
        assert "169.254." not in content, "a node must ask only the testbed's own metadata server"
        if file["path"].endswith(".service"):
            command = shlex.split(
                re.search(r"(?m)^ExecStart=(.*)", content)[1].replace(" /opt/", f" {root}/opt/")
            )
        path = root / file["path"].lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    return command


class Machines:
    """Starts a process for each instance in the groups, and shuts it down when its instance goes."""

    def __init__(self, cloud, engine, folder):
        self._cloud, self.folder = cloud, folder
        self._engine = engine
        (programs := folder / "bin").mkdir(parents=True)
        # While this file exists, uploads of the jobs' results wait. Each one that does adds a line to it.
        self.results_held = folder / "results-held"
        hold = f"echo >>{self.results_held}; while [ -e {self.results_held} ]; do sleep 0.1; done"
        (programs / "aws").write_text(
            f'#!/bin/sh\ncase "$*" in */nodes/jobs/) [ ! -e {self.results_held} ] || {{ {hold}; }} ;; esac\n'
            f'exec {tools.AWS_CLI_BIN}/aws "$@"\n'
        )
        (programs / "aws").chmod(0o755)
        self.booted = {}
        # While it is true, new instances cannot get their image.
        self.fail_to_boot = False
        self._addresses = set()
        self._metadata = Metadata()
        self.reclaimed = self._metadata.reclaimed
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._follow_groups)
        self._thread.start()

    def running(self):
        return [process for process in self.booted.values() if process.poll() is None]

    def close(self):
        self._done.set()
        self._thread.join()
        for process in self.running():
            process.terminate()
        for process in self.booted.values():
            process.wait(STOP_SECONDS)
        self._metadata.close()
        for address in self._addresses:
            execute("ip", "address", "delete", f"{address}/32", "dev", "lo")

    def _follow_groups(self):
        told_to_stop, group_of = set(), {}
        while not self._done.wait(1):
            groups = self._cloud.groups()
            wanted = {
                each["InstanceId"]: part for part, group in groups.items() for each in group["Instances"]
            }
            group_of |= {instance: groups[part]["AutoScalingGroupName"] for instance, part in wanted.items()}
            for instance in told_to_stop:
                if self.booted[instance].poll() is not None:  # Its disks go with it.
                    shutil.rmtree(self.folder / instance, ignore_errors=True)
            for instance in wanted.keys() - self.booted.keys():
                self.booted[instance] = self._boot(instance, self._cloud.template(wanted[instance]))
            for instance in self.booted.keys() - wanted.keys() - told_to_stop:
                told_to_stop.add(instance)
                self.booted[instance].terminate()
            running = [instance for instance, process in self.booted.items() if process.poll() is None]
            self._cloud.occupy([group_of[instance] for instance in running])
        self._cloud.occupy([])

    def _boot(self, instance, template):
        if interface := template["NetworkInterfaces"][0].get("NetworkInterfaceId"):
            found = self._cloud.ec2.describe_network_interfaces(NetworkInterfaceIds=[interface])
            address = found["NetworkInterfaces"][0]["PrivateIpAddress"]
            execute("ip", "address", "replace", f"{address}/32", "dev", "lo")
            self._addresses.add(address)
        return self._start(instance, base64.b64decode(template["UserData"]).decode())

    def _start(self, instance, user_data):
        root = self.folder / instance
        command = unpack_user_data(user_data, root, self._metadata.url(instance))
        if self.fail_to_boot:
            with (root / "opt/daskup/node/settings.env").open("a") as settings:
                settings.write("IMAGE=localhost/absent:1\nSOURCE_IMAGE=localhost/absent:1\n")
        (root / "opt/dlami/nvme").mkdir(parents=True)
        (root / "var/lib/cloud/data").mkdir(parents=True)
        (root / "var/lib/cloud/data/instance-id").write_text(f"{instance}\n")
        path = os.pathsep.join([str(self.folder / "bin"), self._engine.env["PATH"]])
        env = {**self._cloud.env, **self._engine.env, "PATH": path, "AWS_ACCESS_KEY_ID": "node-key"}
        return subprocess.Popen(command, env=environment(env), stdin=subprocess.DEVNULL)
