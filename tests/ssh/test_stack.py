"""The real Pulumi engine onto hosts with real SSH servers, as an ordinary user."""

import os
import sys
import sysconfig
from pathlib import Path

import pytest

from daskup.backends.ssh.environment import Environment, requirements_with
from tests.ssh.conftest import section
from tests.testbeds import daily, downloads
from tests.testbeds.commands import eventually
from tests.testbeds.faults import means

PYTHON = f"python3.{sys.version_info.minor}"
OWN_PROGRAM = """
import pulumi

from daskup.infra import DaskCluster


class Machine(pulumi.dynamic.ResourceProvider):
    def create(self, props):
        return pulumi.dynamic.CreateResult(props["number"], {{"host": "gpu" + props["number"]}})


class Rented(pulumi.dynamic.Resource):
    pass


machines = [Rented(Machine(), "machine" + number, {{"number": number, "host": None}}) for number in "23"]
own = {{"hosts": [each.host for each in machines], "setup": {setup}}}
for name, value in DaskCluster("cluster", target="ssh", gpu="none", ssh=own).outputs.items():
    pulumi.export(name, value)
"""


def give_program(hosts, name, program, text):
    (path := hosts.home_of(name) / "bin" / program).write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def give_gpus(hosts, name, count, driver, capability=7.5):
    lines = "".join(f"{number}, 15360, {driver}, Tesla T4\n" for number in range(count))
    give_program(
        hosts, name, "nvidia-smi", f"case $1 in *_cap) echo {capability};; *) printf '{lines}';; esac"
    )


def give_bare_python(hosts, name):
    for program in ("python3", PYTHON):
        give_program(hosts, name, program, f'exec {Path(sys.executable).resolve()} "$@"')


def test_preflight_lists_every_problem(stack, hosts):
    for name in ("gpu1", "gpu2", "gpu3"):
        give_bare_python(hosts, name)
    give_gpus(hosts, "gpu1", 2, "580.65.06")
    give_gpus(hosts, "gpu2", 1, "470.256.02")
    names = ["gpu1", "gpu2", "gpu3", "cluster-password", "cluster-unknown-key"]
    stack.configure(gpu="required", preflight=True, ssh={"hosts": names})
    with hosts.apart("gpu2", "gpu3"):
        said = stack.pulumi("preview", expect="failure").output
    for problem in (
        "gpu2 has NVIDIA's driver 470.256.02",
        "gpu3 shows no GPU",
        "gpu2 cannot reach gpu3",
        "`ssh cluster-password true`",
        "Host key verification failed",
    ):
        assert problem in said
    assert "gpu1 has" not in said
    assert [hosts.leftovers_on(name) for name in names[:3]] == [[], [], []]

    give_gpus(hosts, "gpu2", 1, "580.65.06", 7.0)
    give_program(hosts, "gpu2", "python3", "exit 1")
    (hosts.home_of("gpu1") / f".local/lib/{PYTHON}/site-packages/leftover-1.dist-info").mkdir(parents=True)
    stack.configure(gpu="required", preflight=False, ssh={"hosts": names[:2]})
    said = stack.pulumi("preview").output
    assert "3 workers" in said
    for host, extra in (("gpu1: 2", "gpu-cu13"), ("gpu2: 1", "gpu")):
        wanted = Environment(python="", minor=sys.version_info.minor, requirements=requirements_with(extra))
        assert f"{host} x Tesla T4 with driver 580.65.06, a new private {wanted.name}" in said


@pytest.mark.long
def test_destroy_ends_an_installation(stack, hosts):
    give_bare_python(hosts, "gpu1")
    (config := hosts.home_of("gpu1") / ".pip").mkdir()
    os.mkfifo(config / "pip.conf")
    stack.configure(ssh={"hosts": ["gpu1"]})
    means.interrupt(stack, "up", " s] gpu1", "Ctrl-C")
    assert hosts.processes_on("gpu1")
    stack.daskup("down", "--yes")
    assert hosts.leftovers_on("gpu1") == []


@pytest.mark.long
def test_a_conda_that_only_interactive_shells_know_and_packages_on_pythonpath(stack, hosts):
    (conda := hosts.home_of("gpu1") / "miniforge3/condabin/conda").parent.mkdir(parents=True)
    conda.write_text(f"#!/bin/sh\necho 'conda() {{ export PYTHONPATH={sysconfig.get_path('purelib')}; }}'\n")
    conda.chmod(0o755)
    give_bare_python(hosts, "gpu1")
    stack.configure(ssh={"hosts": ["gpu1"], "setup": ["conda activate rapids"]})
    stack.up()
    assert len(daily.status(stack)["workers"]) == 1


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_a_day_on_one_bare_host(stack, hosts):
    downloads.require(downloads.WHEELS)
    give_bare_python(hosts, "gpu1")
    stack.configure(workers=2, ssh={"hosts": ["gpu1"]})
    (config := hosts.home_of("gpu1") / ".pip").mkdir()
    (config / "pip.conf").write_text("[global]\nno-index = yes\n")
    said = stack.up(expect="failure").output
    assert ("No matching distribution" in said, "daskup:packageIndex" in said) == (True, True), said

    (config / "pip.conf").write_text(f"[global]\nno-index = yes\nfind-links = {downloads.WHEELS}\n")
    assert "That happens once" in stack.up().output
    assert stack.smoke()["ok"]
    stack.pulumi("up", "--yes", "--skip-preview", "--expect-no-changes")
    (stack.folder / "hold.py").write_text("import time\nprint('begun', flush=True)\ntime.sleep(600)")
    job = stack.daskup("run", "--detach", "hold.py").stdout.strip()
    eventually(lambda: daily.status(stack)["scripts"])
    assert hosts.beyond_loopback("gpu1") == set()
    stack.daskup("cancel", job)

    daily.use_and_stop(stack, 2)
    assert "cannot end its bill" in stack.daskup("status").stdout
    assert hosts.processes_on("gpu1") == []
    stack.daskup("down", "--yes", "--discard-results")
    assert hosts.leftovers_on("gpu1") == []

    stack.configure(maxWorkers=2, idleTimeout="20s", ssh={"hosts": ["gpu1"]})
    assert "That happens once" not in stack.up().output
    stack.daskup("scale", "2")
    assert len(daily.status(stack)["workers"]) == 2
    assert hosts.beyond_loopback("gpu1") == set()
    eventually(lambda: not hosts.processes_on("gpu1"), 90)
    assert daily.status(stack)["cause"] == "idle"


@pytest.mark.long
@pytest.mark.timeout(900)
def test_hosts_that_the_program_makes(stack, hosts):
    (stack.folder / "__main__.py").write_text(OWN_PROGRAM.format(setup=section()["setup"]))
    stack.write_stack_file("")
    assert "The hosts are checked once they exist" in stack.pulumi("up", "--yes").output
    assert {each["name"].partition(".")[0] for each in daily.status(stack)["workers"]} == {"head", "gpu3"}
    stack.pulumi("up", "--yes", "--expect-no-changes")
    stack.pulumi("destroy", "--yes")
    assert (hosts.leftovers_on("gpu2"), hosts.leftovers_on("gpu3")) == ([], [])


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_list_of_hosts_changes(stack, hosts):
    for names in (("gpu1", "gpu2"), ("gpu1", "gpu3"), ("gpu2",)):
        stack.configure(ssh=section(*names))
        stack.up()
        assert len(daily.status(stack)["workers"]) == len(names)
        assert [name for name in ("gpu1", "gpu2", "gpu3") if hosts.leftovers_on(name)] == [*names]
