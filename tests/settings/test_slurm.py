import json
from dataclasses import asdict

import pytest

from daskup.backends.batch.stop_reasons import find_ending
from daskup.backends.batch.system import Node, Partition
from daskup.backends.slurm.queue import Slurm, _gpus
from daskup.backends.slurm.request import job_request
from daskup.node.state import NodeState, StopReason
from daskup.settings.parse import parse_settings
from tests.testbeds.nodes import valid_settings

DGX = Partition("dgx", True, False, None, [Node("d1", 256, 2_000_000, {"h100": 8}, frozenset(), True)])


def problems(section, **raw):
    return "\n".join(map(str, parse_settings({"target": "slurm", "slurm": section, **raw})[1].problems))


@pytest.mark.parametrize(
    "name",
    ["host", "directory", "partition", "account", "qos", "reservation", "constraint", "gpuType", "interface"],
)
def test_a_newline_cannot_add_a_directive(name):
    start = "/a" if name == "directory" else "a"
    assert not problems({name: start})
    assert f"daskup:slurm.{name}" in problems({name: f"{start}\n#SBATCH --exclusive"})


@pytest.mark.parametrize(
    ("section", "raw", "words"),
    [
        ({"directives": ["--comment=a\n#SBATCH --exclusive"]}, {}, "is not one long option"),
        ({"directives": ["-N3"]}, {}, "is not one long option"),
        ({"directives": ["--time=10"]}, {}, "use daskup:maxLifetime"),
        ({"directives": ["--gres=gpu:2"]}, {}, "use daskup:slurm.gpusPerNode"),
        ({"directives": ["--job=mine"]}, {}, "would keep daskup from following the job"),
        ({"host": "-oProxyCommand=x"}, {}, "is not a host for ssh"),
        ({"directory": "/scratch/%u"}, {}, "is not a path without %"),
        ({"account": 123}, {}, "put it in quotes"),
        ({"memory": 64}, {}, "has no unit"),
        ({"gpusPerNode": 8}, {"workers": 20}, "write 24"),
        ({"gpuType": "a100"}, {"gpu": "none"}, "has no use"),
        ({}, {"env": {"CUDA_VISIBLE_DEVICES": "0"}}, "is Slurm's to set"),
    ],
)
def test_mistakes(section, raw, words):
    assert words in problems(section, **raw)


def options(gpus=8, **section):
    request = job_request(valid_settings(target="slurm", slurm=section).slurm, 3, gpus, 5401, None)
    return [*request.fair_share([DGX]), *request.options]


def test_what_sbatch_is_asked():
    assert options(partition="dgx", gpuType="h100", memory="64G", directives=['#SBATCH --comment "a b"']) == [
        "--cpus-per-task=64",
        "--comment=a b",
        "--partition=dgx",
        "--nodes=3",
        "--ntasks-per-node=1",
        "--gres=gpu:h100:8",
        "--mem=65536M",
        "--time=91",
        "--no-requeue",
        "--no-kill",
    ]
    assert options(gpus=2)[:2] == ["--cpus-per-task=16", "--mem=450000M"]
    assert options(exclusive=True)[:2] == ["--mem=0", "--nodes=3"]
    assert options(directives=["--mem-per-gpu=9G", "--cpus-per-gpu=2"])[0] == "--mem-per-gpu=9G"
    assert options(directives=["--gres=nvme:9"])[-4] == "--gres=gpu:8,nvme:9"
    assert _gpus("gpu:a100:4(S:0,1),gpu:2,nvme:1") == {"a100": 4, "": 2}


@pytest.mark.parametrize(
    ("suffix", "cause", "reason"),
    [
        ("", "requested", "was cancelled"),
        (" DUE TO TIME LIMIT", "lifetime", "reached its time limit"),
        (" DUE TO PREEMPTION", "preempted", "was preempted"),
        (" DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS", "failed", "lost a node"),
    ],
)
def test_the_reason_outlasts_slurms_memory_of_the_job(suffix, cause, reason):
    head = NodeState(1, 0, "", ending=StopReason("failed", "its scheduler was killed by signal 15"))
    files = {
        "job-id": "7",
        "slurm.out": f"slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00{suffix} ***\n",
        "nodes/head/state.json": json.dumps(asdict(head)),
    }
    assert find_ending(Slurm, files, None, has_left=True) == StopReason(cause, f"its Slurm job 7 {reason}")


def test_a_head_that_vanished_is_a_failure():
    files = {"job-id": "7", "nodes/head/state.json": json.dumps(asdict(NodeState(1, 0, "", ready=True)))}
    assert find_ending(Slurm, files, None, has_left=False) is None
    assert find_ending(Slurm, files, None, has_left=True).failed
