"""Bad days on hosts that the laptop reaches through a jump host."""

import shutil
from contextlib import contextmanager

import pytest

from tests.ssh.conftest import section
from tests.testbeds.faults import cut_short, floods, keys, losses, means
from tests.testbeds.faults.rig import Rig

USED = ("gpu1", "gpu2")


class SshRig(Rig):
    up_phases = (
        ("cluster-claim creating", "Ctrl-C twice"),
        ("cluster-hosts creating", "kill"),
        cut_short.WHILE_WAITING,
        ("cluster-ready creating", "kill"),
    )
    destroy_phases = (("cluster-hosts deleting", "kill"), ("cluster-hosts deleting", "Ctrl-C"))

    def __init__(self, stack, hosts, **settings):
        super().__init__(stack, **settings)
        self._hosts = hosts

    @contextmanager
    def lose_node(self, processes):
        self._hosts.power_off("gpu2")
        self.status_once(lambda found: "Host alice@gpu2 is out of reach" in found["size"]["difference"])
        self._hosts.boot("gpu2")
        yield
        print(said := self.daskup("status", expect=1).stdout)
        assert "Host alice@gpu2 was restarted" in said

    def delete_by_hand(self):
        for name in USED:
            means.kill(*self._hosts.processes_on(name))
            shutil.rmtree(self._hosts.home_of(name) / ".daskup")

    def leftovers(self):
        return [each for name in USED for each in self._hosts.leftovers_on(name)]


@pytest.fixture
def rig(stack, hosts):
    return SshRig(stack, hosts)


@pytest.mark.timeout(900)
def test_hosts_that_go_down(rig, hosts):
    rig.up()
    assert hosts.beyond_loopback("gpu1") > set() < hosts.beyond_loopback("gpu2")
    with rig.in_background("run", rig.script("hold.py", losses.HOLDS_ON)) as job:
        assert job.stdout.readline() == "holding\n", job.stderr.read()
        for name in USED:
            assert hosts.open_without_a_key(name) == set()
        rig.daskup("cancel", rig.status()["scripts"][0]["id"])

    scheduler = rig.scheduler
    losses.a_node_is_lost(rig)
    assert rig.scheduler == scheduler

    hosts.power_off("gpu1")
    hosts.boot("gpu1")
    assert "host gpu1 was restarted" in rig.daskup("status", expect=1).stdout
    rig.up()
    rig.whole()

    hosts.power_off("gpu2")
    said = rig.stack.daskup("down", "--yes", "--discard-results").output
    assert "Could not clear alice@gpu2" in said
    assert hosts.leftovers_on("gpu1") == []


@pytest.mark.long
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
def test_too_much_of_everything(stack, hosts):
    disk = str(hosts.home_of("gpu1").with_name("disk"))
    for name in USED:
        hosts.inside(name, "mkdir", "-p", disk)
        hosts.inside(name, *means.MOUNT_SMALL_DISK, disk)
        hosts.inside(name, "chmod", "1777", disk)
    floods.from_up_to_down(SshRig(stack, hosts, ssh=section(*USED) | {"directory": disk}), margin=130)


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_interrupted_at_each_phase(rig):
    cut_short.up_and_destroy_are_interrupted(rig)
