from contextlib import contextmanager

import pytest

from tests.contract import scaling
from tests.slurm.conftest import over_ssh
from tests.testbeds.commands import eventually
from tests.testbeds.faults import means
from tests.testbeds.faults.rig import Rig


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_the_cluster_follows_its_work(on_laptop, slurm):
    @contextmanager
    def refusing(_rig):
        slurm.drain()
        yield
        slurm.resume()

    scaling.check(on_laptop, refusing, "Slurm's job", slurm=over_ssh())
    assert slurm.queue() == {}


@pytest.mark.long
def test_further_jobs_end_with_the_first(on_laptop, slurm):
    rig = Rig(on_laptop, workers=1, maxWorkers=3, slurm=over_ssh())
    rig.up()
    rig.daskup("scale", "2")
    slurm.drain()
    with rig.in_background("scale", "3"):
        eventually(lambda: sorted(slurm.queue().values()) == ["PENDING", "RUNNING", "RUNNING"])
    launcher = rig.scheduler.parent()
    means.kill(launcher, *launcher.children(recursive=True))
    eventually(lambda: list(slurm.queue().values()) == ["PENDING"], 120)
    slurm.resume()
    eventually(lambda: not slurm.queue())
    on_laptop.daskup("down", "--yes")
