"""A Pulumi project whose commands run on the login node, as the cluster's user."""

import tempfile
from pathlib import Path

from tests.testbeds.projects import Project


class LoginProject(Project):
    def __init__(self, slurm):
        self._slurm = slurm
        self.command_prefix = slurm.command_prefix
        self._root = Path(tempfile.mkdtemp(dir=slurm.home))
        super().__init__(self._root)

    def execute(self, *command, **options):
        self._slurm.give(self._root)
        return super().execute(*command, **options)
