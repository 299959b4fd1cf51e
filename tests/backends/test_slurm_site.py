"""Reading a Slurm site, with no Slurm."""

import os
from types import SimpleNamespace

import pytest

from daskup.backends.shell.login import Login
from daskup.backends.slurm import queue
from daskup.backends.slurm.request import job_request
from daskup.infra.slurm.preflight import Site, as_submitted
from tests.testbeds.nodes import valid_settings


def test_the_login_shell_answers_a_process_with_many_open_files(many_open_files):
    assert Login(None).call("variable", "HOME").decode() == os.environ["HOME"]


@pytest.mark.parametrize(
    ("sharing", "shown", "is_exclusive"),
    [
        ("EXCLUSIVE", "ExclusiveUser=NO ExclusiveTopo=NO", True),
        ("NO", "ExclusiveUser=YES ExclusiveTopo=NO", False),
        # From 26.05 on.
        ("NO", "Exclusive=NODE", True),
        ("NO", "Exclusive=TOPO", True),
        ("NO", "Exclusive=USER", False),
        ("NO", "Exclusive=NO", False),
    ],
)
def test_a_partition_of_whole_nodes_is_recognized(sharing, shown, is_exclusive):
    answers = {
        "SBATCH_PARTITION": "",
        "sinfo": f"dgx*|{sharing}|infinite|d1|256|2000000|gpu:8|idle|(null)\n",
        "scontrol": f"PartitionName=dgx {shown} GraceTime=0\nPartitionName=b a=b Exclusive=NODE\n",
    }
    (partition,) = queue.Slurm(
        SimpleNamespace(load=len, call=lambda _, name, *__: answers[name].encode())
    ).partitions()
    assert partition.is_exclusive is is_exclusive


@pytest.mark.parametrize(
    ("workers", "section", "size"),
    [
        (8, {"partition": "dgx"}, (1, 8)),
        (None, {"partition": "dgx"}, (1, 8)),
        (4, {"partition": "dgx"}, None),
        (16, {"partition": "dgx"}, None),
        (8, {"partition": "other"}, None),
        (8, {}, None),
    ],
)
def test_a_jobs_size_is_kept_only_for_the_same_request(workers, section, size):
    submitted = job_request(valid_settings(target="slurm", slurm={"partition": "dgx"}).slurm, 1, 8, 60, None)
    settings = valid_settings(target="slurm", workers=workers, slurm=section)
    kept = as_submitted(
        settings, Site(2, 8, 120, job_request(settings.slurm, 2, 4, 120, None)), submitted.options
    )
    assert (kept and (kept.nodes, kept.request.gpus)) == size
