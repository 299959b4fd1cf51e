"""Bad days on the local target, whose one node is lost when its agent is."""

import shutil

import pytest

from daskup.node.processes import node_processes
from tests.testbeds import downloads
from tests.testbeds.faults import cut_short, floods, keys, losses, means
from tests.testbeds.faults.rig import Rig


class LocalRig(Rig):
    up_phases = (
        ("cluster-certificates creating", "Ctrl-C"),
        ("cluster-head creating", "kill"),
        cut_short.WHILE_WAITING,
        ("cluster-ready creating", "Ctrl-C twice"),
    )
    destroy_phases = (("cluster-ready deleting", "Ctrl-C"), ("cluster-claim deleting", "kill"))

    def delete_by_hand(self):
        means.kill(*node_processes(self.stack.node.path))
        shutil.rmtree(self.stack.node.path)

    def leftovers(self):
        return self.stack.node_folders()


@pytest.fixture
def rig(project):
    downloads.require_only_loopback()
    with means.small_disk(project.home):
        yield LocalRig(project, maxLifetime="12h")
        project.close()


@pytest.mark.timeout(1500)
def test_losses_and_deaths(rig):
    rig.up()
    losses.a_worker_is_killed(rig)
    losses.a_workers_network_is_cut(rig)
    losses.the_scheduler_is_killed(rig)
    losses.the_agent_is_killed(rig, "its agent was killed")
    keys.certificates_are_renewed(rig)
    keys.no_secret_shows(rig)
    cut_short.the_cluster_is_deleted_by_hand(rig)


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_too_much_of_everything(rig):
    floods.from_up_to_down(rig, margin=75, scripts=200)


@pytest.mark.timeout(1500)
@pytest.mark.long
def test_interrupted_at_each_phase(rig):
    cut_short.up_and_destroy_are_interrupted(rig)
