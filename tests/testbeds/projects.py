"""A Pulumi project in a temporary folder, run by the real engine on a file backend of its own."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

from daskup.node.folder import NodeFolder
from daskup.node.processes import kill_node_processes, node_processes
from daskup.record import Connection
from tests.testbeds.commands import DASKUP, ROOT, command_line, environment, execute


class Project:
    # Goes before every command.
    command_prefix = ()

    def __init__(self, root):
        self.folder = root / "project"
        self.home = root / "home"
        self.state = root / "state"
        self.folder.mkdir()
        self.state.mkdir()
        self.env = {
            "DASKUP_HOME": self.home,
            "PULUMI_HOME": root / "pulumi-home",
            "PULUMI_BACKEND_URL": f"file://{self.state}",
            "PULUMI_CONFIG_PASSPHRASE": "the-tests-passphrase",
            "PULUMI_STACK": None,
        }
        self.stack_file = self.folder / "Pulumi.dev.yaml"
        self.defaults = {"target": "local"}
        self.provider = {}
        self._salt = ""

    def scaffold(self):
        project = (ROOT / "Pulumi.yaml").read_text().replace("name: daskup", "name: analytics")
        (self.folder / "Pulumi.yaml").write_text(project)
        shutil.copy(ROOT / "__main__.py", self.folder)
        (self.folder / ".venv").symlink_to(sys.prefix)
        self.configure()
        return self

    def with_stack(self):
        self.pulumi("stack", "init", "dev")
        self._salt = f"encryptionsalt: {yaml.safe_load(self.stack_file.read_text())['encryptionsalt']}\n"
        return self

    def without_backend(self):
        self.env |= {"PULUMI_BACKEND_URL": None, "PULUMI_CONFIG_PASSPHRASE": None}
        self._salt = ""
        return self

    def configure(self, **settings):
        config = {f"daskup:{key}": value for key, value in (self.defaults | settings).items()}
        self.write_stack_file(yaml.safe_dump({"config": self.provider | config}))

    def write_stack_file(self, text):
        self.stack_file.write_text(text + self._salt)

    def execute(self, *command, env=None, **options):
        return execute(
            *self.command_prefix, *command, **{"cwd": self.folder, **options}, env=self.env | (env or {})
        )

    def pulumi(self, *arguments, **options):
        return self.execute("pulumi", *arguments, "--non-interactive", **options)

    def daskup(self, *arguments, **options):
        return self.execute(*DASKUP, *arguments, **options)

    def up(self, **options):
        return self.pulumi("up", "--yes", "--skip-preview", **options)

    @contextmanager
    def start(self, *command):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*self.command_prefix, *command]
        with subprocess.Popen(
            command, cwd=self.folder, env=environment(self.env), text=True, **pipes
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def edited_state(self):
        """With its secrets in plain."""
        exported = json.loads(self.pulumi("stack", "export", "--show-secrets").stdout)
        yield exported["deployment"]
        self.import_state(json.dumps(exported))

    def import_state(self, text):
        (file := self.folder / "state.json").write_text(text)
        self.pulumi("stack", "import", "--file", file)
        file.unlink()

    def preview(self):
        """What would happen, as {resource name: operation}."""
        steps = json.loads(self.pulumi("preview", "--json").stdout).get("steps", [])
        changes = [step for step in steps if step["op"] in ("create", "update", "replace", "delete")]
        return {step["urn"].rpartition("::")[2]: step["op"] for step in changes}

    def smoke(self, *arguments, **options):
        report = json.loads(self.daskup("smoke", "--json", *arguments, **options).stdout)
        return report | {"checks": {check["name"]: check for check in report["checks"]}}

    def outputs(self):
        return json.loads(self.pulumi("stack", "output", "--json", "--show-secrets").stdout)

    def connection(self):
        return Connection.from_output(self.outputs()["connection"], "The stack")

    def node_folders(self):
        return [NodeFolder(path) for path in self.home.glob("clusters/*") if path.is_dir()]

    @property
    def node(self):
        (folder,) = self.node_folders()
        return folder

    def pids(self, word):
        return pids_of(self.node.path, word)

    def close(self):
        for folder in self.node_folders():
            kill_node_processes(folder.path)


def pids_of(folder: Path, word):
    return sorted(each.pid for each in node_processes(folder) if word in command_line(each))
