"""A real Terraform provider, as conda-forge builds it."""

import shutil
import sys

from tests.testbeds.commands import ROOT, execute


class Release:
    def __init__(self, name, version):
        self.name, self._version = name, version
        self._folder = ROOT / ".venv" / f"testbed-terraform-{name}-{version}"
        self.ready = self._folder / "ready"

    def download(self):
        if self.ready.exists() or sys.platform != "linux" or not shutil.which("micromamba"):
            return
        print(f"Downloading terraform-provider-{self.name}.", file=sys.stderr)
        shutil.rmtree(self._folder, ignore_errors=True)
        create = ["micromamba", "create", "-qy", "--no-deps", "-c", "conda-forge", "-p", self._folder]
        execute(*create, f"terraform-provider-{self.name}={self._version}")
        self.ready.touch()

    def binary(self):
        (binary,) = self._folder.glob(f"plugins/*/hashicorp/{self.name}/*/*/terraform-provider-*")
        return binary
