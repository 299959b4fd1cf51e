import socket
import sys

import psutil
import pytest

from tests.testbeds.commands import eventually
from tests.testbeds.login.projects import LoginProject
from tests.testbeds.login.site import UID, USER
from tests.testbeds.slurm.cluster import Slurm

WHERE = """
import os, socket, daskup
name = socket.gethostname()
print(name, socket.gethostbyname(name), os.getuid(), os.environ["CUDA_VISIBLE_DEVICES"])
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Slurm(tmp_path_factory.mktemp("site"), MessageTimeout=3) as slurm:
        yield slurm
        daemons = [each for each in psutil.Process().children(recursive=True) if each.name() == "slurmd"]
    assert daemons
    assert not any(each.is_running() for each in daemons)


@pytest.fixture
def slurm(shared):
    yield shared
    shared.reset()


def test_the_users_tasks_get_gpus_and_python_on_every_node(slurm):
    tasks = slurm.run("srun", "--nodes=3", "--gres=gpu:a100:2", sys.executable, "-c", WHERE)
    assert sorted(tasks.stdout.splitlines()) == [f"n{n} 127.0.0.1{n} {UID} 0,1" for n in (1, 2, 3)]


@pytest.mark.long
def test_a_job_waits_for_drained_nodes_and_outlives_the_controller(slurm):
    slurm.drain()
    job = slurm.submit("touch started; sleep 600")
    assert slurm.queue() == {job: "PENDING"}
    slurm.resume()
    eventually((slurm.home / "started").exists)
    slurm.stop_controller()
    assert "Unable to contact slurm controller" in slurm.run("squeue", expect="failure").stderr
    slurm.start_controller()
    assert slurm.queue() == {job: "RUNNING"}


@pytest.mark.long
def test_the_user_runs_pulumi_and_daskup(slurm):
    project = LoginProject(slurm).scaffold().with_stack()
    project.configure(gpu="none")
    assert project.preview()
    project.daskup("--help")
    assert project.stack_file.stat().st_uid == UID


@pytest.mark.parametrize("host", ["cluster", "cluster-jump"])
def test_a_login_shell_finds_slurm(slurm, host):
    assert slurm.ssh(host, "bash -lc 'srun whoami'").stdout == f"{USER}\n"


def test_the_laptop_reaches_a_node_only_through_ssh(slurm):
    slurm.ssh("-W", "n1:7001", "cluster")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.11", 7001))


def test_some_logins_would_prompt(slurm):
    for host in ("cluster-password", "cluster-two-factor"):
        assert "(publickey,password)" in slurm.ssh("-oBatchMode=yes", host, "true", expect=255).stderr
    with slurm.two_factor_login():
        slurm.ssh("-oBatchMode=yes", "cluster-two-factor", "true")
