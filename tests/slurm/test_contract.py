import os
from pathlib import Path

import pytest

from daskup.backends.shell.login import Login
from daskup.backends.slurm.queue import Slurm
from daskup.errors import ClusterError
from tests.contract import work_is_kept
from tests.slurm.conftest import over_ssh
from tests.testbeds.commands import eventually


@pytest.fixture
def as_laptop(slurm, monkeypatch):
    """This process reaches the cluster as the laptop does."""
    for name, value in slurm.laptop_env.items():
        monkeypatch.delenv(name, raising=False) if value is None else monkeypatch.setenv(
            name, os.fspath(value)
        )


def test_work_is_kept(on_laptop, slurm, as_laptop):
    def read_kept(outputs, name):
        path = Path(outputs["connection"]["locator"]["folder"], "jobs", name)
        return path.read_bytes() if path.exists() else None

    assert "rm -r" in work_is_kept.check(on_laptop, read_kept, slurm=over_ssh())
    assert slurm.queue() == {}


def test_the_batch_system(slurm, as_laptop):
    system = Slurm(Login("cluster"))
    assert {"cpu", "gpu"} < {each.name for each in system.partitions()}
    assert (system.check(["--partition=cpu"]), "nope" in system.check(["--partition=nope"])) == (None, True)
    with pytest.raises(ClusterError, match="refused"):
        system.submit(["--partition=nope", "--wrap=true"])
    assert system.jobs("contract") == []

    job = system.submit(["--job-name=contract", "--hold", "--wrap=true"])
    assert [(each.id, each.is_waiting, each.has_ended) for each in system.jobs("contract")] == [
        (job, True, False)
    ]
    system.cancel([job])
    eventually(lambda: all(each.has_ended for each in system.jobs("contract")))
