"""The real Pulumi engine onto a real Slurm, as an ordinary user."""

import json
import sys
from pathlib import Path

import pytest

from daskup.node.processes import node_processes
from tests.slurm.conftest import ACTIVATE, over_ssh
from tests.testbeds import daily
from tests.testbeds.commands import DASKUP, command_line, eventually
from tests.testbeds.gpus import gpu, pretend
from tests.testbeds.login.site import FABRIC_ADDRESS

SECRET = 'it\'s "$(id)" %j <daskup:x>\nhunter2'
INSIDE = """
import json, os, socket
from distributed import Client

def look(dask_worker):
    return {
        "host": socket.gethostname(),
        "threads": dask_worker.state.nthreads,
        "memory": dask_worker.memory_manager.memory_limit,
        "spill": os.path.realpath(dask_worker.local_directory),
        "env": dict(os.environ),
    }

with Client() as client:
    print(json.dumps({"cwd": os.getcwd(), "workers": client.run(look)}))
"""
OWN_JOB = """
import sys
from distributed import Client
print("answer", Client(scheduler_file=sys.argv[1]).submit(sum, [1, 2]).result())
"""


def look_inside(stack):
    (stack.folder / "inside.py").write_text(INSIDE)
    seen = json.loads(stack.daskup("run", "inside.py").stdout)
    return seen["cwd"], dict(sorted(seen["workers"].items(), key=lambda each: each[1]["host"]))


def idle_out_and_start_again(stack, slurm, settings):
    first = stack.outputs()
    saved = stack.folder / "saved.json"
    saved.write_text(json.dumps(first))
    stack.configure(idleTimeout="2s", **settings)
    assert stack.preview()["cluster-job"] == "update"
    stack.up()
    eventually(lambda: not slurm.queue())
    assert slurm.queue("all")[first["jobId"]] == "COMPLETED"
    assert not Path(first["schedulerFile"]).exists()
    assert "because it was idle for 2s" in stack.smoke(expect=1)["checks"]["scheduler"]["detail"]
    stack.daskup("drift")

    stack.configure(**settings)
    assert "because it was idle for 2s" in stack.up().output
    assert list(slurm.queue()) == [stack.outputs()["jobId"]] != [first["jobId"]]
    assert len(daily.status(stack, "--outputs", saved)["workers"]) == settings["workers"]
    assert len(list(Path(first["schedulerFile"]).parents[1].glob("runs/*/tls"))) == 1


def a_failed_node_starts_again(stack, slurm, worker):
    """Its agent exits with a failure, which srun would take as the end of the job."""
    queue, folder = slurm.queue(), Path(worker["env"]["DASKUP_NODE_FOLDER"])
    (agent,) = {each.ppid() for each in node_processes(folder) if "dask_worker" in command_line(each)} - {
        each.pid for each in node_processes(folder)
    }
    reason = Path(f"/proc/{agent}/root{folder}/stop-reason.json")
    reason.write_text('{"cause": "failed", "reason": "it broke"}')
    eventually(lambda: not reason.exists())
    eventually(lambda: len(daily.status(stack, expect=None)["workers"]) == 3)
    assert slurm.queue() == queue


def destroy(stack, slurm):
    folder = Path(stack.outputs()["schedulerFile"]).parents[1]
    neighbour = slurm.submit("sleep 600", "--partition=cpu")
    stack.pulumi("destroy", "--yes", "--skip-preview")
    assert (list(slurm.queue()), folder.exists()) == ([neighbour], False)


@pytest.mark.long
@pytest.mark.timeout(900)
def test_on_the_login_node(on_login, slurm):
    stack = on_login
    section = {"partition": "gpu", "directory": f"{slurm.home}/it's a $folder", "cpus": 3, "memory": "5G"}
    settings = {"workers": 3, "env": {"TOKEN": SECRET}, "slurm": section | {"directives": ["--comment=a b"]}}
    stack.configure(**settings)
    assert "3 workers on 3 nodes with pandas on CPU" in stack.pulumi("up", "--yes").output
    outputs = stack.outputs()
    assert (outputs["schedulerAddress"], outputs["dashboardUrl"]) == ("", "")
    assert outputs["connection"]["locator"]["schedulerFile"] == outputs["schedulerFile"]
    assert slurm.queue() == {outputs["jobId"]: "RUNNING"}
    job = slurm.scontrol("show", "job", outputs["jobId"]).stdout
    assert all(each in job for each in ("TimeLimit=12:00:00", "Comment=a b", "Requeue=0", "NumNodes=3"))
    assert "gpu:" not in job
    assert Path(outputs["schedulerFile"]).parents[1].stat().st_mode & 0o077 == 0

    report = stack.smoke()
    assert (report["ok"], report["checks"]["transfer"]["status"]) == (True, "pass")
    cwd, workers = look_inside(stack)
    assert (cwd, [each["host"] for each in workers.values()]) == (str(stack.folder), ["n1", "n2", "n3"])
    for worker, share in zip(workers.values(), (0.8, 0.95, 0.95), strict=True):
        assert (worker["threads"], worker["memory"]) == (3, pytest.approx(5 * 2**30 * share))
        assert worker["spill"].startswith("/tmp/daskup-")
        assert worker["env"]["TOKEN"] == SECRET
        assert "passphrase" not in json.dumps(worker["env"]).lower()
    assert not [word for word in ("PRIVATE KEY", "hunter2") if word in stack.pulumi("stack", "export").stdout]

    (stack.folder / "own.py").write_text(OWN_JOB)
    own = ["srun", "--partition=cpu", sys.executable, "own.py", outputs["schedulerFile"]]
    assert "answer 3" in stack.execute(*own, env={"DASK_CONFIG": outputs["clientConfig"]}).stdout

    stack.pulumi("up", "--yes", "--skip-preview", "--expect-no-changes")
    settings["workerOptions"] = {"nthreads": 1}
    stack.configure(**settings)
    stack.up()
    assert [each["threads"] for each in look_inside(stack)[1].values()] == [1, 1, 1]
    assert stack.outputs()["jobId"] == outputs["jobId"]

    idle_out_and_start_again(stack, slurm, settings)
    destroy(stack, slurm)


@pytest.mark.timeout(900)
def test_from_a_laptop_through_a_jump_host(on_laptop, slurm):
    stack = on_laptop
    settings = {"workers": 3, "slurm": over_ssh("cluster-jump", interface="ib0")}
    settings["slurm"]["setup"].append("export PULUMI_CONFIG_PASSPHRASE=from-a-profile")
    stack.configure(**settings)
    assert "may not allow tunnels" not in stack.pulumi("up", "--yes").output
    report = stack.smoke()
    assert report["ok"]
    assert "127.0.0.1" in report["checks"]["scheduler"]["detail"]
    _, workers = look_inside(stack)
    assert [address.split(":")[1] for address in workers] == [f"//{FABRIC_ADDRESS}"] * 3
    assert {each["threads"] for each in workers.values()} == {4}
    assert "passphrase" not in json.dumps(workers).lower()

    a_failed_node_starts_again(stack, slurm, [*workers.values()][-1])

    # A dropped login takes the tunnel's connections with it.
    program = """
import contextlib, daskup, psutil, time
client = daskup.connect()
job = daskup.submit("inside.py")
tunnels = psutil.Process().children(recursive=True)
assert tunnels
for each in tunnels:
    with contextlib.suppress(psutil.NoSuchProcess):  # The jump's ssh ends with its parent.
        each.kill()
time.sleep(2)
print(client.submit(sum, [1, 2]).result(), job.wait(echo=False).returncode)
client.close()
"""
    assert stack.execute(sys.executable, "-c", program).stdout == "3 0\n"

    idle_out_and_start_again(stack, slurm, settings)
    destroy(stack, slurm)


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_day_behind_a_second_factor(on_laptop, slurm):
    stack = on_laptop
    stack.configure(workers=2, slurm=over_ssh("cluster-two-factor"))
    assert "keep that login open, with ControlMaster" in stack.daskup("up", "--yes", expect=2).output
    with slurm.two_factor_login():
        stack.up()
        assert "Registered to" in stack.daskup("logs", "n2").stdout
        unread = daily.use_and_stop(stack, workers=2)
        assert slurm.queue() == {}

    # Another way to the same site keeps the folder, and needs the old one no more.
    stack.configure(workers=1, slurm=over_ssh())
    stack.up()
    assert stack.daskup("fetch", unread, "out", "--into=again").stdout == "again/out/total.txt\n"
    job = stack.outputs()["jobId"]
    stack.configure(workers=1, slurm=over_ssh("cluster-jump"))
    stack.pulumi("up", "--yes")
    assert (stack.outputs()["jobId"], list(slurm.queue())) == (job, [job])

    # On the cluster itself, these outputs need no ssh.
    (slurm.home / "out.json").write_text(json.dumps(stack.outputs()))
    assert "(slurm): running" in slurm.run(*DASKUP, "status", "--outputs=out.json").stdout


@pytest.mark.long
def test_every_gpu_of_every_node_gets_a_worker_of_its_own(on_login, slurm):
    """With the real Dask-CUDA on made-up devices."""
    stack = on_login
    stack.env |= pretend(gpu(0), gpu(1)) | {"CUDA_VISIBLE_DEVICES": "7"}

    def devices(count):
        eventually(lambda: len(daily.status(stack)["workers"]) == count, 180)
        workers = look_inside(stack)[1].values()
        return sorted((each["host"], each["env"]["CUDA_VISIBLE_DEVICES"].split(",")[0]) for each in workers)

    stack.configure(gpu="required", verify=False, workers=6, slurm={"gpuType": "a100"})
    assert "6 workers on 3 nodes with 2 GPUs each" in stack.up().output
    assert devices(6) == [(node, device) for node in ("n1", "n2", "n3") for device in "01"]
    assert len({each["name"] for each in daily.status(stack)["workers"]}) == 6
    assert "cpu=24,mem=43200M" in slurm.scontrol("show", "job", stack.outputs()["jobId"]).stdout

    # On a whole node, only the GPUs that were asked for get workers.
    section = {"exclusive": True, "gpusPerNode": 1, "constraint": "nvlink"}
    stack.configure(gpu="required", verify=False, workers=2, slurm=section)
    stack.up()
    assert devices(2) == [("n1", "0"), ("n2", "0")]
    assert "NumCPUs=16" in slurm.scontrol("show", "job", stack.outputs()["jobId"]).stdout

    # Someone else has the first GPU, and Slurm's choice stands.
    stack.daskup("stop")
    slurm.drain("n2", "n3")
    slurm.submit("sleep 600", "--gres=gpu:1")
    stack.configure(gpu="required", verify=False, workers=1, slurm={"setup": [ACTIVATE]})
    stack.up()
    assert devices(1) == [("n1", "1")]


@pytest.mark.long
def test_conda_activate_wins_over_daskups_own_python(on_login, slurm):
    """With a stand-in for conda that, like the real one, leaves what is in front on PATH in place."""
    conda, python = slurm.home / "conda/conda", slurm.home / "conda/rapids/bin/python3"
    python.parent.mkdir(parents=True)
    hook = f"conda() {{ export CONDA_PREFIX={conda.parent}/$2; PATH=$PATH:$CONDA_PREFIX/bin; }}"
    conda.write_text(f"#!/bin/sh\necho '{hook}'\n")
    python.write_text(f'#!/bin/sh\nexport THROUGH=conda\nexec {sys.executable} "$@"\n')
    for program in (conda, python):
        program.chmod(0o755)
    on_login.env["CONDA_EXE"] = conda
    on_login.configure(slurm={"setup": ["conda activate rapids"]})
    on_login.up()
    assert [each["env"]["THROUGH"] for each in look_inside(on_login)[1].values()] == ["conda"]
