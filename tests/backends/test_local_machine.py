"""Runs in a subprocess, where the stand-in NVML can take the real one's place."""

import json
import socket
import sys

import pytest

from daskup.backends.local import reservation
from tests.testbeds.commands import execute
from tests.testbeds.gpus import gpu, pretend

SURVEY = """
import json, sys
from daskup.settings.parse import parse_settings
from daskup.backends.local.machine import run_preflight
for hidden in sys.argv[2:]:
    sys.modules[hidden] = None
settings, findings = parse_settings(json.loads(sys.argv[1]))
machine = run_preflight(settings, findings)
print(json.dumps({
    "devices": [gpu.device for gpu in machine.gpus], "says": machine.describe(),
    "problems": list(map(str, findings.problems)), "warnings": findings.warnings,
}))
"""
FOUR = [gpu(number) for number in range(4)]
SHARED_MEMORY = [gpu(0, memory=None)]


def run_preflight(raw, devices=FOUR, visible=None, hide=()):
    env = pretend(*devices) | {"CUDA_VISIBLE_DEVICES": visible}
    return json.loads(execute(sys.executable, "-c", SURVEY, json.dumps(raw), *hide, env=env).stdout)


@pytest.mark.parametrize(
    ("raw", "visible", "devices"),
    [
        ({}, None, ["0", "1", "2", "3"]),
        ({}, "2,3", ["2", "3"]),
        ({"workers": 1}, f"{FOUR[3]['uuid']},0", [FOUR[3]["uuid"]]),
        ({"env": {"CUDA_VISIBLE_DEVICES": 1}}, "2,3", ["1"]),
        ({}, "", []),
        ({"gpu": "none"}, None, []),
        ({"workerOptions": {"rmmPoolSize": "100GB", "rmmManagedMemory": True}}, "0", ["0"]),
    ],
)
def test_which_gpus_are_used(raw, visible, devices):
    found = run_preflight(raw, visible=visible)
    assert (found["devices"], found["problems"]) == (devices, [])


@pytest.mark.parametrize(
    ("raw", "machine", "words"),
    [
        ({"gpu": "required"}, {"devices": []}, "daskup:gpu: is required, but the NVIDIA driver sees no GPU"),
        ({"gpu": "required"}, {"hide": ["cudf"]}, "cudf cannot be imported"),
        ({"workers": 9999, "gpu": "none"}, {}, "9999 workers do not fit this machine's"),
        ({"workers": 5}, {}, "daskup:workers: 5 workers need 5 GPUs, and this machine shows 4"),
        (
            {"workerOptions": {"rmmPoolSize": "100GB"}},
            {},
            "93.1GiB does not fit the Pretend T4, which has 15",
        ),
        (
            {"workerOptions": {"rmmPoolSize": "9GB"}},
            {"devices": [gpu(0), gpu(1, memory=2**33)]},
            "has 8.0GiB",
        ),
        (
            {"workerOptions": {"rmmPoolSize": 0.9, "rmmMaximumPoolSize": "4GB"}},
            {},
            "above rmmMaximumPoolSize",
        ),
        ({"workerOptions": {"enableCudfSpill": True}}, {"devices": SHARED_MEMORY}, "no memory of its own"),
        ({"workerOptions": {"deviceMemoryLimit": "1GB"}}, {"devices": SHARED_MEMORY}, "no memory of its own"),
        ({"workerOptions": {"rmmPoolSize": 0.5}}, {"devices": SHARED_MEMORY}, "cannot be a share"),
        ({}, {"devices": [gpu(0, denied=True)]}, "list the MIG instances' UUIDs"),
        ({}, {"devices": [gpu(0, split=True)]}, "list the MIG instances' UUIDs"),
        ({}, {"visible": "7"}, "GPU '7' cannot be read"),
        ({}, {"visible": "0,0"}, "names a GPU twice"),
        ({"workerOptions": {"interface": "ib9"}}, {}, "has no interface 'ib9'"),
        ({"workerOptions": {"memoryLimit": "900TB"}}, {}, "more than this machine's"),
        ({"workerOptions": {"localDirectory": "/no/such/place"}}, {}, "not a folder that you can write to"),
        ({"transport": "ucx", "allowUnauthenticatedUcx": True}, {"devices": []}, "ucx needs GPUs"),
        (
            {"transport": "ucx", "allowUnauthenticatedUcx": True},
            {"hide": ["distributed_ucxx"]},
            "not installed",
        ),
    ],
)
def test_what_the_machine_cannot_do_is_refused(raw, machine, words):
    (problem,) = run_preflight(raw, **machine)["problems"]
    assert words in problem


def test_auto_says_why_it_leaves_a_gpu_unused():
    found = run_preflight({"workerOptions": {"rmmPoolSize": 0.5}}, hide=["cudf"])
    assert found["says"] == "2 workers on CPU, with pandas: RAPIDS is not installed."
    assert "gpu extra" in found["warnings"][0]
    assert found["warnings"][1] == "CPU workers ignore daskup:workerOptions.rmmPoolSize."


def test_ports_avoid_busy_ones_and_those_of_stopped_stacks(monkeypatch, tmp_path):
    monkeypatch.setenv("DASKUP_HOME", str(tmp_path))
    monkeypatch.setattr(reservation, "_PORTS", range(19000, 19007))
    with socket.create_server(("127.0.0.1", 19003)):
        ports = [
            port for _ in range(2) for port in reservation.reserve_ports(reservation.reserve_folder("dev"))
        ]
    assert sorted(ports) == [19000, 19001, 19002, 19004, 19005, 19006]
