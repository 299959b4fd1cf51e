from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.contract import one_shot, rotation, scaling, self_check, training, work_is_kept
from tests.ssh.conftest import section
from tests.testbeds import downloads


def test_work_is_kept(stack, hosts):
    def read_kept(outputs, name):
        folder = outputs["connection"]["locator"]["folder"].removeprefix("~/")
        path = Path(hosts.home_of("gpu1"), f"{folder}-head", "jobs", name)
        return path.read_bytes() if path.exists() else None

    assert "ssh gpu1 'rm -r" in work_is_kept.check(stack, read_kept)
    assert not [each for name in ("gpu1", "gpu2") for each in hosts.home_of(name).rglob("*.key")]


@pytest.mark.long
def test_one_command(stack):
    one_shot.check(stack)


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_the_cluster_follows_its_work(stack, hosts):
    @contextmanager
    def refusing(rig):
        hosts.power_off("gpu2")
        yield
        hosts.boot("gpu2")
        rig.up()

    scaling.check(stack, refusing, "Host alice@gpu2 is out of reach")


@pytest.mark.long
def test_old_keys_open_nothing(stack):
    rotation.check(stack)


@pytest.mark.long
def test_self_check(stack):
    stack.configure()
    report, _ = self_check.passes(stack)
    assert report["made"]["folders"] == 2


@pytest.mark.long
def test_xgboost_across_hosts(stack):
    downloads.require(downloads.TRAINING)
    own = section("gpu1", "gpu2")
    own["setup"].append(f"export PYTHONPATH={downloads.TRAINING}")
    training.check(stack, ssh=own)
