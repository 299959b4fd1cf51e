"""Bad days on the test Slurm, from a laptop."""

import json
from contextlib import contextmanager

import pytest

from tests.slurm.conftest import ACTIVATE, over_ssh
from tests.testbeds.commands import eventually
from tests.testbeds.faults import cut_short, floods, keys, losses, means
from tests.testbeds.faults.rig import Rig


class SlurmRig(Rig):
    a_new_lifetime_restarts = True
    up_phases = (
        ("cluster-claim creating", "Ctrl-C twice"),
        ("cluster-job creating", "kill"),
        cut_short.WHILE_WAITING,
        ("cluster-ready creating", "kill"),
    )
    destroy_phases = (("cluster-job deleting", "kill"), ("cluster-job deleting", "Ctrl-C"))

    def __init__(self, stack, slurm, disk):
        super().__init__(stack, slurm=over_ssh(directory=disk, setup=[ACTIVATE, f"export TMPDIR={disk}"]))
        self._slurm, self._disk = slurm, disk

    @contextmanager
    def lose_node(self, processes):
        node, step = processes[0].environ()["SLURMD_NODENAME"], processes[0].parent()
        means.kill(step, *processes)
        self._slurm.scontrol("update", f"NodeName={node}", "State=DOWN", "Reason=test")
        yield

    def delete_by_hand(self):
        self._slurm.admin("scancel", *self._slurm.queue())
        eventually(lambda: not self._slurm.queue())
        self._slurm.run("rm", "-r", json.loads(self.saved.read_text())["connection"]["locator"]["folder"])

    def leftovers(self):
        return self._slurm.queue() or self._slurm.run("find", self._disk, "-name", "runs").stdout


@pytest.fixture
def rig(on_laptop, slurm):
    disk = str(slurm.home / "disk")
    slurm.run("mkdir", "-p", disk)
    slurm.admin(*means.MOUNT_SMALL_DISK, disk)
    slurm.admin("chmod", "1777", disk)
    yield SlurmRig(on_laptop, slurm, disk)
    slurm.admin("umount", "--no-mtab", "--lazy", disk)


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_losses_and_deaths(rig):
    rig.up()
    losses.a_worker_is_killed(rig)
    losses.a_workers_network_is_cut(rig)
    losses.a_node_is_lost(rig)
    losses.the_scheduler_is_killed(rig)
    losses.the_agent_is_killed(rig, "its Slurm job")
    keys.certificates_are_renewed(rig)
    keys.no_secret_shows(rig)
    cut_short.the_cluster_is_deleted_by_hand(rig)


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_too_much_of_everything(rig):
    floods.from_up_to_down(rig, margin=130)


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_interrupted_at_each_phase(rig):
    cut_short.up_and_destroy_are_interrupted(rig)
