"""The files through which a pod's containers talk. Their names are in the manifests too."""

import json
from dataclasses import dataclass
from pathlib import Path

from daskup.node.folder import NodeFolder, write_private
from daskup.node.spec import Limits
from daskup.node.stored import from_stored

NODE_FOLDER = "/daskup/node"
BOOT_FOLDER = "/daskup/boot"
SECRET_FOLDER = "/daskup/secret"
RESULTS_FOLDER = "/daskup/results"
LAUNCH_FILE = "launch.json"


@dataclass(frozen=True)
class Run:
    """One start of the cluster."""

    started_at: float
    limits: Limits

    @classmethod
    def from_json(cls, text: str) -> "Run":
        data = json.loads(text)
        return cls(data["startedAt"], from_stored(Limits, data["limits"]))


class PodFolder(NodeFolder):
    @property
    def stop_request(self) -> Path:
        """The runner makes it, for the sidecar to stop the cluster."""
        return self.path / "stop"

    @property
    def ready(self) -> Path:
        return self.path / "ready"

    def beat(self, container: str) -> None:
        (self.path / f"{container}.alive").touch()

    def read_run(self) -> Run | None:
        try:
            return Run.from_json((self.path / "run.json").read_text())
        except FileNotFoundError:
            return None

    def write_run(self, text: str) -> None:
        write_private(self.path / "run.json", text)
