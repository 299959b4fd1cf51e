"""A job's own packages, variables and limits, on a head and a second node."""

import json
import os
import pty
import subprocess
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest

import daskup
from tests.testbeds.aws.package_index import private_index
from tests.testbeds.commands import DASKUP, environment, eventually, execute
from tests.testbeds.nodes import Cluster
from tests.testbeds.wheels import write_wheel

pytestmark = pytest.mark.e2e
TOKEN = "hf_it's-4-me/only"
VERSIONS = """
# /// script
# requires-python = ">=3.11"
# dependencies = ["dask", "./dist"]
# ///
import os, subprocess, sys, time, pathlib, rates
from distributed import Client

def look():
    import rates
    return rates.VERSION, subprocess.check_output(["rates-tool"], text=True).strip()

client = Client(n_workers=4, threads_per_worker=1)
pathlib.Path(sys.argv[1]).touch()
while not os.path.exists(sys.argv[2]):
    time.sleep(0.05)
print(rates.VERSION, client.run_on_scheduler(look), *client.run(look).values())
"""
LEAKY = """
import json, os, sys
from dask.distributed import Client, LocalCluster

def leak():
    print("task", os.environ["TOKEN"], os.environ["MODE"], os.environ["FROM_FILE"])
    raise ValueError(os.environ["TOKEN"])

with LocalCluster(n_workers=1) as cluster, Client(cluster) as client:
    for worker in client.nthreads():
        print(repr(client.submit(leak, workers=[worker], pure=False).exception()))
    print(client.run_on_scheduler(lambda: print(os.environ["TOKEN"]) or os.environ["MODE"]))
print(len(Client(scheduler_file="gone.json").nthreads()), "DASKUP_PACKAGE_INDEX" in os.environ)
os.system("cat /proc/*/cmdline 2>/dev/null | grep -ac '4-m[e]/only'; echo child $TOKEN")
for letter in os.environ["TOKEN"]:
    sys.stderr.write(letter)
Client(processes=False)
"""
FLAKY = """
import os, pathlib, sys
from distributed import Client

os.environ["SET_FIRST"] = "1"
print(sorted(os.listdir()), open("data.txt").read(), sys.stdin.read())
pathlib.Path("data.txt").write_text("spoilt")
Client().run(lambda dask_worker: pathlib.Path(f"{dask_worker.name}.part").touch())
(tries := pathlib.Path(sys.argv[1])).write_text(tries.read_text() + "x")
sys.exit(0 if tries.read_text() == "xx" else 7)
"""
SLOW = """
import pathlib, time
try:
    time.sleep(600)
except KeyboardInterrupt:
    pathlib.Path("checkpoint").write_text("saved")
"""


@pytest.fixture(scope="module")
def two_nodes(tmp_path_factory):
    settings = {"packageIndex": "http://me:index-password@127.0.0.1:9/simple", "env": {"PIP_NO_INDEX": "1"}}
    with closing(Cluster(tmp_path_factory.mktemp("cluster"), 2, **settings)) as cluster:
        for node in [cluster.node("head", 1).start(), cluster.node("other", 1).start()]:
            node.wait_ready()
        yield cluster


@pytest.fixture
def command(two_nodes, write):
    outputs = two_nodes.outputs
    outputs["connection"]["locator"]["hourlyPrice"] = 3600
    Path("out.json").write_text(json.dumps(outputs))
    return lambda name, *words, **how: execute(*DASKUP, name, "--outputs=out.json", *words, **how)


def listed(command, job):
    return next(each for each in json.loads(command("jobs", "--json").stdout) if job in each.values())


def sets_on(cluster, node):
    return {each.name for each in (cluster.root / node).glob("scratch/packages/[!.]*") if each.is_dir()}


def test_two_jobs_at_once_have_different_versions_of_one_package(two_nodes, write, tmp_path):
    write({"job/main.py": VERSIONS, "job/plain.py": "import rates"})
    for each in ("1", "2"):
        write_wheel(tmp_path / "dist", "rates", each, requires=["numpy"], script="rates-tool")
    same = {"outputs": two_nodes.outputs, "folder": "job"}
    one, two = (
        daskup.submit("job/main.py", [tmp_path / mine, tmp_path / other], packages=f"rates=={mine}", **same)
        for mine, other in ("12", "21")
    )
    for job, own in ((one, "1"), (two, "2")):
        result = job.wait(echo=False)
        assert result.stdout == own + f" {own, own}" * 3 + "\n", result.stderr
        assert "Client() uses the job's workers" in result.stderr
    assert len(built := sets_on(two_nodes, "head")) == 2
    assert sets_on(two_nodes, "other") == built
    assert not list((two_nodes.root / "head").glob("jobs/*-p0"))

    plain = daskup.run("job/plain.py", shared=True, echo=False, **same)
    assert plain.stderr.endswith("or send your own modules with `--folder DIR`.\n")
    assert "No module named 'rates'" in plain.stderr
    write({"job/again.py": "import rates; print(rates.VERSION)"})
    assert daskup.run("job/again.py", packages=["rates==1", "dask", "./dist"], **same).stdout == "1\n"


def test_a_conflict_names_both_sides_and_is_not_tried_again(command, write, tmp_path):
    write({"job.py": "open('ran', 'w')"})
    wheel = write_wheel(tmp_path, "ancient", "1", requires=["numpy<2"])
    said = command("run", f"--with={wheel.name}", "--retries=3", "job.py", expect=1).stderr
    assert "ancient 1 depends on numpy<2" in said
    assert "The cluster has numpy 2." in said
    assert "Attempt" not in said
    assert not Path("ran").exists()


def test_a_secret_reaches_all_of_a_jobs_processes_and_no_file(command, two_nodes, write):
    write({"job/tool/__init__.py": "", "job/tool/leaky.py": LEAKY, ".env": "FROM_FILE='a b'\r\nMODE=old"})
    options = ["--secret=TOKEN", "--env", "MODE=$x;y", "--env-file=.env", "--folder=job", "-m", "tool.leaky"]
    done = command("run", *options, env={"TOKEN": TOKEN}, expect=1)
    lines = [*["task *** $x;y a b", 'ValueError("***")'] * 2, "$x;y", "2 False", "0", "child ***"]
    assert sorted(done.stdout.splitlines()) == sorted(lines)
    assert "***Traceback" in done.stderr
    assert "TypeError: Client(processes=...) would run on the head alone." in done.stderr
    assert "***" in (two_nodes.root / "other/logs/job-workers.log").read_text()
    assert "***" in (two_nodes.root / "head/logs/job-scheduler.log").read_text()
    files = [each for each in two_nodes.root.rglob("*") if each.is_file()]
    assert [each for each in files if b"4-me/only" in each.read_bytes()] == []


def test_a_retry_starts_from_a_fresh_folder_with_the_same_input(command, write, tmp_path):
    write({"job/main.py": FLAKY, "job/data.txt": "clean", "tries": ""})
    words = ["run", "--outputs=out.json", "--retries=2", "--name=Nightly_ETL", "--folder=job", "job/main.py"]
    done = subprocess.run(
        [*DASKUP, *words, tmp_path / "tries"], input="piped", capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "['data.txt', 'main.py'] clean piped\n" * 2), done.stderr
    assert "Attempt 1 of 3 failed: the script exited with status 7. It starts again." in done.stderr
    job = listed(command, "Nightly_ETL")
    assert (job["attempts"], job["gpuSeconds"], job["peakGpuMemory"]) == (2, 0, None)
    assert job["cost"] == pytest.approx(job["seconds"], abs=0.06)
    receipt, cost = done.stderr.splitlines()[-1].removesuffix(".").split("$")
    assert receipt == f"daskup: Job {job['id']} done: {job['seconds']}s, 2 attempts, 0 GPU-seconds, about "
    # The list's cost is rounded already, so rounding it again can give the next cent.
    assert float(cost) == pytest.approx(job["cost"], abs=0.0051)
    command("fetch", "--into=got", "Nightly_ETL")
    assert sorted(each.suffix for each in Path("got").iterdir()) == [".part", ".part", ".txt"]


@pytest.mark.parametrize(("limit", "words"), [("max-cost=$2", "cost $2"), ("timeout=2s", "run for 2s")])
def test_a_limit_gives_notice_and_keeps_the_files(command, write, limit, words):
    write({"job/slow.py": SLOW})
    options = ["--detach", "--shared", "--retries=1", f"--{limit}", "--folder=job"]
    job = command("run", *options, "job/slow.py").stdout.strip()
    name = limit.partition("=")[0]
    assert f"interrupted, as it had {words} (--{name})." in command("attach", job, expect=124).stderr
    found = listed(command, job)
    assert (found["state"], found["limit"], found["attempts"]) == ("failed", name, 1)
    assert found["cost"] >= 2
    assert daskup.job(job, outputs="out.json").fetch("checkpoint") == [Path("checkpoint")]


def test_on_a_terminal_cancelling_a_colleagues_job_asks_first(command, write):
    write({"slow.py": "import time; time.sleep(600)"})
    command("run", "--detach", "--shared", "--name=hers", "slow.py", env={"DASKUP_OWNER": "colleague"})
    for answer, state in ((b"n\n", "running"), (b"y\n", "cancelled")):
        ours, theirs = pty.openpty()
        os.write(ours, answer)
        words = [*DASKUP, "cancel", "--outputs=out.json", "hers"]
        subprocess.run(words, stdin=theirs, stdout=theirs, stderr=theirs, env=environment())
        assert b"is colleague's. Cancel it?" in os.read(ours, 10_000)
        assert daskup.job("hers", outputs="out.json").state == state
        os.close(ours), os.close(theirs)
    assert listed(command, "hers")["owner"] == "colleague"


def test_exec_runs_on_the_head_or_on_other_nodes(command, two_nodes):
    script = 'printf "%s\\n%s" "${DASKUP_NODE_FOLDER##*/}" "$0"; sleep 613 & exit 3'
    done = command("exec", "--node=all", "--", "sh", "-c", script, "$HOME; *", expect=3)
    assert sorted(done.stdout.splitlines()) == [
        "head: $HOME; *",
        "head: head",
        "other: $HOME; *",
        "other: other",
    ]
    eventually(lambda: not any(node.pids("sleep 613") for node in two_nodes.nodes))
    assert len(command("exec", "seq", "400000").stdout.split()) == 400_000
    assert "absent: No such file" in command("exec", "--node=other", "absent", expect=127).stderr
    assert "one of: head, other, all" in command("exec", "--node=gpu9", "true", expect=2).stderr


@pytest.mark.long
def test_a_project_is_built_with_no_index_and_replaces_a_package_for_its_job_alone(
    two_nodes, write, tmp_path
):
    project = '[build-system]\nrequires=["hatchling"]\nbuild-backend="hatchling.build"\n'
    project += '[project]\nname="mine"\nversion="1"\ndependencies=["rich==99"]\n'
    project += '[project.optional-dependencies]\nmore=["rates"]\n'
    look = (
        "import rich, mine, distributed as d\nprint(mine.N, *d.Client().run(lambda: rich.VERSION).values())"
    )
    write(
        {
            "lib/pyproject.toml": project,
            "lib/mine.py": "N = 1",
            "job.py": look,
            "r.txt": "-f wheels\n-e ./lib[more]",
        }
    )
    write_wheel(tmp_path / "wheels", "rich", "99", files={"rich/__init__.py": "VERSION = 99"})
    write_wheel(tmp_path / "wheels", "rates", "1")
    # The cluster has this very version.
    patched = write_wheel(
        tmp_path, "pathspec", version("pathspec"), files={"pathspec/__init__.py": "MINE = 1"}
    )
    write({"job.py": f"import rates\nfrom pathspec import MINE\n{look}"})
    for number in (1, 2):
        write({"lib/mine.py": f"N = {number}"})
        assert (
            daskup.run("job.py", outputs=two_nodes.outputs, requirements="r.txt", packages=patched).stdout
            == f"{number} 99 99\n"
        )


@pytest.mark.long
def test_a_private_index_serves_a_job_and_its_password_shows_nowhere(make_cluster, write):
    write({"job.py": "import os, rates; print(*os.environ.values())"})
    with private_index("hunter2", {"rates": "1"}) as index:
        cluster = make_cluster(1, packageIndex=f"http://me:hunter2@{index}")
        cluster.node("head", 1).start().wait_ready()
        found, missing = (
            daskup.run("job.py", outputs=cluster.outputs, packages=each, echo=False)
            for each in ("rates", "rates==2")
        )
    assert (found.returncode, missing.returncode) == (0, 1)
    assert "rates==2" in missing.stderr
    assert "hunter2" not in repr((found, missing))
    kept = [each for name in ("jobs", "logs") for each in (cluster.root / "head" / name).rglob("*")]
    assert not [each for each in kept if each.is_file() and b"hunter2" in each.read_bytes()]


@pytest.mark.long
def test_a_retry_follows_a_lost_node(make_cluster, write, tmp_path):
    cluster = make_cluster(2)
    head, other = cluster.node("head", 1).start(), cluster.node("other", 1).start()
    head.wait_ready(), other.wait_ready()
    source = """
import os, sys, time
from distributed import Client

client = Client()
workers = {each["name"]: address for address, each in client.scheduler_info()["workers"].items()}
(held,) = client.scatter([7], workers=[workers[max(workers)]])
if len(workers) == 2:
    open(sys.argv[1], "w").close()
    while len(client.nthreads()) == 2:
        time.sleep(0.1)
print(held.result())
"""
    write({"job.py": source})
    job = daskup.submit("job.py", [tmp_path / "ready"], outputs=cluster.outputs, retries=1)
    eventually((tmp_path / "ready").exists, 120)
    other.agent.kill()
    result = job.wait()
    assert (result.returncode, result.stdout) == (0, "7\n")
    assert "Attempt 1 of 2 failed" in result.stderr


def test_the_cluster_stops_after_a_failed_job_once_no_other_runs(command, two_nodes, write):
    """It comes last, since it stops the module's cluster."""
    write(
        {
            "fails.py": "raise SystemExit(3)",
            "waits.py": "import os, time\nwhile not os.path.exists('go'): time.sleep(0.1)",
        }
    )
    other = daskup.submit("waits.py", outputs="out.json", shared=True)
    last = daskup.submit("fails.py", outputs="out.json", shared=True, stop_after=True)
    assert last.wait().returncode == 3
    assert two_nodes.call("status")["stop_after"] == last.id
    assert other.state == "running"
    Path("go").touch()
    status, ending = two_nodes.nodes[0].wait_exit()
    assert (status, ending.reason) == (0, f"job {last.id} had ended (--stop-after)")
    assert (other.state, two_nodes.stopped_by) == ("done", ["head"])
