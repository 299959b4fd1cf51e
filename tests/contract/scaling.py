"""A cluster follows its work: it grows for a burst, and shrinks with a persisted frame intact."""

import json

from daskup.node.processes import JOB_VARIABLE
from tests.testbeds.commands import eventually
from tests.testbeds.faults import means
from tests.testbeds.faults.rig import Rig

# Its tasks are slow until one has run beside the head. It ends once the cluster has shrunk under it.
BURST = """
import pathlib, time, dask.dataframe as dd, helper, pandas as pd
from distributed import Client, Event, get_worker, wait

def step(number):
    node = get_worker().name.rpartition(".")[0]
    if node != first:
        pathlib.Path(f"made-{number}").write_text(node)
        Event("grown").set()
    Event("grown").wait(2)
    return helper.square(number)

def part(number):
    # A part that was lost and made again would have another time.
    time.sleep(0.1)
    return pd.DataFrame({"number": [number], "made": [time.time_ns() % 10**9]})

client = Client()
(first,) = (name.rpartition(".")[0] for name in client.run(lambda dask_worker: dask_worker.name).values())
print(sum(client.gather(client.map(step, range(600)))) == sum(n * n for n in range(600)))
wait(frame := dd.from_map(part, range(24), meta=part(0)).persist())
before = frame.compute()
print(len([keys for keys in client.has_what().values() if keys]), "workers hold it")
while len(client.nthreads()) > 1:
    time.sleep(0.2)
print(frame.compute().equals(before), bool(list(pathlib.Path().glob("made-*"))))
"""
# The further node has a task that never ends by itself, so it stays in its retirement until it is lost.
LINGERS = """
import time
from distributed import Client, Event, wait

def linger():
    Event("lingers").set()
    Event("over").wait()

client = Client()
print(len(workers := list(client.nthreads())), "workers")
wait(held := client.map(abs, range(20)))
tasks = [client.submit(linger, workers=[each], allow_other_workers=True, pure=False) for each in workers]
Event("lingers").wait()
print("lingering")
while len(client.nthreads()) > 1:
    time.sleep(0.2)
Event("over").set()
print(client.gather(tasks), sum(client.gather(held)))
"""


def check(stack, refusing, refusal, **settings):
    """Within the context `refusing(rig)`, the target gives no further node, and says the words `refusal`."""
    sizes = {"workers": 1, "maxWorkers": 2, "shrinkAfter": "5s", "hourlyPrice": 36}
    rig = Rig(stack, **sizes, **settings)
    rig.up()
    scheduler = rig.scheduler
    _a_burst(rig)
    _a_refusal(rig, refusing, refusal)
    _a_loss_while_retiring(rig)
    assert rig.scheduler == scheduler
    stack.daskup("down", "--yes", "--discard-results")
    eventually(rig.has_stopped)


def _a_burst(rig):
    rig.script("helper.py", "def square(number):\n    return number * number\n")
    (rig.stack.folder / ".daskupignore").write_text("/*\n!/*.py\n")
    with rig.in_background("run", "--folder=.", "--name=burst", rig.script("burst.py", BURST)) as job:
        size = rig.status_once(lambda found: found["size"]["wantedWorkers"] == 2)["size"]
        assert (size["floorWorkers"], size["maxWorkers"]) == (1, 2)
        # A slow look finds the backlog shorter already.
        assert size["reason"] in ("for waiting tasks", "for the work in hand")
        output, errors = job.communicate(timeout=400)
        assert output == "True\n2 workers hold it\nTrue True\n", errors
    found = rig.status_once(lambda found: len(found["workers"]) == 1 and found["hourlyPrice"] == 36)
    assert ({each["reason"] for each in found["departures"]}, found["problem"]) == ({"it retired"}, None)
    eventually(lambda: len(rig.standing("dask_worker")) == 1)
    (listed,) = json.loads(rig.daskup("jobs", "--json").stdout)
    # One worker costs a cent a second.
    assert listed["seconds"] + 3 < 100 * listed["cost"] < 2 * listed["seconds"]


def _a_refusal(rig, refusing, refusal):
    assert "raise daskup:maxWorkers" in rig.daskup("scale", "3", expect=2).stderr
    with refusing(rig):
        with rig.in_background("scale", "2") as scaling:
            means.read_until(scaling.stderr, refusal)
        found = rig.status()
        assert (found["state"], found["size"]["wantedWorkers"], len(found["workers"])) == ("running", 2, 1)
        assert refusal in found["size"]["difference"]
        works = rig.script(
            "works.py", "import distributed\nprint(distributed.Client().submit(abs, -3).result())"
        )
        assert rig.daskup("run", works).stdout == "3\n"
    assert rig.daskup("scale", "2", timeout=400).stdout == "The cluster has 2 workers.\n"
    rig.stack.daskup("drift")
    assert rig.status_once(lambda found: found["hourlyPrice"] == 72)["size"]["floorWorkers"] == 2


def _a_loss_while_retiring(rig):
    with rig.in_background("run", rig.script("lingers.py", LINGERS)) as job:
        assert [job.stdout.readline() for _ in range(2)] == ["2 workers\n", "lingering\n"], job.stderr.read()
        with rig.in_background("scale", "1") as scaling:
            assert any("finishes its tasks" in line for line in scaling.stderr)
            agent = rig.other_nanny.parent()
            assert any(JOB_VARIABLE in each.environ() for each in agent.children())
            means.kill(agent, *agent.children(recursive=True))
            assert scaling.communicate(timeout=120)[0] == "The cluster has 1 worker.\n"
        output, errors = job.communicate(timeout=120)
        assert (output, job.returncode) == ("[None, None] 190\n", 0), errors
    found = rig.status_once(lambda found: len(found["workers"]) == 1 and not found["size"]["difference"])
    assert found["problem"] is None
