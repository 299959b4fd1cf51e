"""A Pulumi project whose commands run on the login node, as the cluster's user."""

import tempfile
from pathlib import Path

from tests.testbeds.projects import Project


class LoginProject(Project):
    """Only what goes through `execute` runs there. For anything else use the cluster's `command_prefix`."""

    def __init__(self, slurm):
        self._slurm = slurm
        self._root = Path(tempfile.mkdtemp(dir=slurm.home))
        super().__init__(self._root)

    def execute(self, *command, **options):
        self._slurm.give(self._root)
        return super().execute(*self._slurm.command_prefix, *command, **options)
