"""Processes, nodes and links that fail under a running cluster. Each step leaves it whole."""

from contextlib import contextmanager

from tests.testbeds.commands import eventually
from tests.testbeds.faults import means

# It holds data on every worker, and has work for them until one has left.
OUTLIVES_A_WORKER = """
import time
from distributed import Client, wait

def square(number):
    time.sleep(0.2)
    return number * number

with Client() as client:
    first = set(client.nthreads())
    held = client.map(square, range(10))
    wait(held)
    print("working")
    while first <= set(client.nthreads()):
        assert client.gather(client.map(square, range(6), pure=False)) == [0, 1, 4, 9, 16, 25]
    print(client.submit(sum, held).result())
"""
HOLDS_ON = """
import subprocess, sys, time
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
print("holding")
time.sleep(600)
"""


@contextmanager
def _during_a_job(rig):
    before = len(rig.status()["departures"])
    with rig.in_background("run", rig.script("work.py", OUTLIVES_A_WORKER)) as job:
        assert job.stdout.readline() == "working\n", job.stderr.read()
        yield job
        output, errors = job.communicate(timeout=180)
        assert (output, job.returncode) == ("285\n", 0), errors
    assert rig.status()["departures"][before]["reason"].startswith("it died, or the network")


def a_worker_is_killed(rig):
    with _during_a_job(rig):
        means.kill(rig.other_worker_of_job)
    rig.whole()
    assert "it died, or the network" in rig.daskup("status").stdout


def a_workers_network_is_cut(rig):
    with _during_a_job(rig) as job:
        worker = rig.other_worker_of_job
        with means.ports_cut(worker, means.ports_of(worker)):
            job.wait(180)
    rig.whole()


def a_node_is_lost(rig):
    with _during_a_job(rig):
        agent = rig.other_nanny.parent()
        with rig.lose_node([agent, *agent.children(recursive=True)]):
            found = rig.status_once(lambda found: found["problem"])
            assert found["problem"].startswith("Workers are missing: 1 of 2.")
            assert found["departures"][-1]["name"] in found["problem"]
            rig.daskup("status", expect=1)
    rig.up()
    assert len(rig.status()["workers"]) == 2


def _die_under_a_script(rig, *victims):
    """Returns what smoke and the script's caller say."""
    with rig.in_background("run", rig.script("hold.py", HOLDS_ON)) as job:
        assert job.stdout.readline() == "holding\n", job.stderr.read()
        agent = rig.scheduler.parent()
        on_head = agent.children(recursive=True)
        means.kill(*({"agent": agent, "scheduler": rig.scheduler}[name] for name in victims))
        eventually(lambda: not set(on_head) & set(rig.processes()), 30)
        errors = job.communicate(timeout=180)[1]
        assert job.returncode == 1
        assert "Traceback" not in errors
    return errors


def _is_revived_after(rig, cause):
    eventually(lambda: not rig.processes(), 90)
    assert cause in rig.daskup("smoke", "--json", expect=1).stdout
    assert rig.status()["state"] == "failed"
    rig.up()


def the_scheduler_is_killed(rig):
    assert "The cluster stopped" in _die_under_a_script(rig, "scheduler")
    _is_revived_after(rig, "its scheduler was killed by signal 9")


def the_agent_is_killed(rig, cause=None):
    """With its scheduler, so that neither can clear up."""
    errors = _die_under_a_script(rig, "agent", "scheduler")
    if rig.restarts_agents:
        assert "did not finish" in errors
        rig.whole()
    else:
        assert "The cluster stopped" in errors
        _is_revived_after(rig, cause)
