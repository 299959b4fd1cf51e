"""A stack that an earlier release's own code has deployed, in the hands of today's."""

import json
from contextlib import contextmanager

from tests.contract.work_is_kept import deployed, job_states
from tests.testbeds import daily
from tests.testbeds.commands import ROOT, eventually, execute

RELEASE_COMMIT = "fb7d2d2"
SCRIPTS = {
    "quick.py": "print('written for later')",
    "slow.py": "import time\nprint('begun', flush=True)\ntime.sleep(900)",
    "count.py": "from distributed import Client\nprint(len(Client().nthreads()))",
}


@contextmanager
def as_released(stack):
    """Within it the stack's commands and its Pulumi program are the release's, from git's history."""
    source = stack.folder.parent / "released"
    if not source.exists():
        source.mkdir()
        execute("git", "archive", f"--output={source}.tar", RELEASE_COMMIT, cwd=ROOT)
        execute("tar", "-xf", f"{source}.tar", cwd=source)
    stack.env["PYTHONPATH"] = source
    try:
        assert "--wait" not in stack.daskup("up", "--help").stdout
        yield
    finally:
        del stack.env["PYTHONPATH"]


def start(stack, script):
    return stack.daskup("run", "--detach", script).stdout.strip()


def check(stack, **settings):
    """It ends with the stack destroyed."""
    for name, source in SCRIPTS.items():
        (stack.folder / name).write_text(source)
    stack.configure(workers=1, **settings)
    with as_released(stack):
        stack.up()
        (stack.folder / "saved.json").write_text(json.dumps(stack.outputs()))
        # On Kubernetes that release kept only the output that nobody had read.
        done, read, slow = (start(stack, name) for name in ("quick.py", "quick.py", "slow.py"))
    saved = ("--outputs", "saved.json")

    # It runs.
    status = daily.status(stack, *saved)
    assert (status["state"], len(status["workers"])) == ("running", 1)
    assert stack.daskup("attach", *saved, read).stdout == "written for later\n"
    eventually(lambda: job_states(stack) == {done: "done", read: "done", slow: "running"})
    stack.pulumi("refresh", "--yes", "--skip-preview")
    before = deployed(stack)
    assert f"That would end job {slow} (slow.py)" in stack.up(expect="failure").output
    assert (deployed(stack), job_states(stack)[slow]) == (before, "running")

    # It has stopped.
    assert "The cluster is stopped" in stack.daskup("stop").stdout
    assert daily.status(stack, *saved)["state"] == "stopped"
    eventually(lambda: job_states(stack).items() >= {done: "done", slow: "interrupted"}.items())
    assert stack.daskup("attach", *saved, done).stdout == "written for later\n"

    # It has been upgraded.
    stack.up()
    assert stack.daskup("run", *saved, "count.py").stdout == "1\n"
    assert stack.daskup("attach", done).stdout == "written for later\n"
    stack.daskup("down", "--yes", "--discard-results")

    # Another is destroyed while it runs, with no upgrade.
    with as_released(stack):
        stack.up()
    stack.daskup("down", "--yes")
    assert json.loads(stack.pulumi("stack", "export").stdout)["deployment"].get("resources", []) == []
