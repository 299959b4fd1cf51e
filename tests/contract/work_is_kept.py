"""The three ways in which people most often lose work, on one cluster."""

import json

from daskup.backends.registry import backend_of
from tests.contract import backend as backend_contract
from tests.contract import file_store as file_store_contract
from tests.testbeds.commands import eventually

# It ends once a later job has been sent a script called go.py.
NIGHTLY = """
import pathlib, time
from distributed import Client

pathlib.Path("out").mkdir()
print("begun", flush=True)
while not list(pathlib.Path.cwd().parents[1].glob("*/files/go.py")):
    time.sleep(0.2)
pathlib.Path("out/total.txt").write_text(str(Client().submit(sum, range(5)).result()))
pathlib.Path("out/large.bin").write_bytes(bytes(range(256)) * 20_000)
print("ended")
"""
GO = "import pathlib\npathlib.Path('never-fetched.txt').write_text('still here')\n"


def submit(stack, name, source, *options):
    (folder := stack.folder / name).mkdir()
    (folder / f"{name}.py").write_text(source)
    return stack.daskup("run", "--detach", f"--folder={name}", *options, f"{name}/{name}.py").stdout.strip()


def job_states(stack):
    return {each["id"]: each["state"] for each in json.loads(stack.daskup("jobs", "--json").stdout)}


def deployed(stack):
    resources = json.loads(stack.pulumi("stack", "export", "--show-secrets").stdout)["deployment"][
        "resources"
    ]
    return {
        each["urn"]: (each["id"], each.get("outputs"))
        for each in resources
        if each.get("custom") and not each["type"].startswith("pulumi:providers")
    }


def check(stack, read_kept, **settings):
    """`read_kept` takes the cluster's outputs and a name in the store, and gives its bytes or None."""
    settings |= {"workers": 1}
    stack.configure(**settings)
    stack.up()
    outputs, backend = stack.outputs(), backend_of(stack.connection())
    backend_contract.check_running(backend, nodes=1)
    nightly = submit(stack, "nightly", NIGHTLY)
    eventually(lambda: [job.id for job in backend.state().head.jobs] == [nightly])

    # An `up` under a job.
    before = deployed(stack)
    stack.configure(**settings, env={"NEW": "1"})
    said = stack.pulumi("up", "--yes", expect="failure").output
    assert "All nodes restart, because of a change in" in said
    assert f"That would end job {nightly} (nightly.py), so `up` stops here" in said
    assert deployed(stack) == before
    assert job_states(stack)[nightly] in ("queued", "running")

    # A fetch after an idle stop. A new limit ends no job, so this `up` goes through.
    stack.configure(**settings, idleTimeout="5s")
    stack.up()
    unfetched = submit(stack, "go", GO, "--shared")
    eventually(lambda: backend.state().head.ending, 180)
    backend_contract.check_stopped(backend, "idle")
    assert job_states(stack) == {nightly: "done", unfetched: "done"}
    assert stack.daskup("attach", nightly).stdout == "begun\nended\n"
    stack.daskup("fetch", nightly, "out")
    assert (stack.folder / "out/total.txt").read_text() == "10"
    assert (stack.folder / "out/large.bin").read_bytes() == bytes(range(256)) * 20_000
    file_store_contract.check(backend.files())
    assert not backend.state().is_running

    # A `down` with an unfetched result.
    said = stack.daskup("down", "--yes").output
    assert (unfetched in said, nightly in said) == (True, False), said
    assert read_kept(outputs, f"{unfetched}/files/never-fetched.txt") == b"still here"
    assert read_kept(outputs, f"{nightly}/files/out/total.txt") is None
    return said
