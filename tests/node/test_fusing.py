"""The `scheduler` setting must go on meaning to Dask, and to other libraries, what it meant."""

import json
import pickle
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import pandas as pd
import pytest
import yaml
from dask.utils import get_scheduler_lock

from daskup.node.gpu.fusing import FusingScheduler
from daskup.plan import notebook_config
from daskup.settings.parse import parse_settings
from tests.testbeds.commands import ROOT, execute

PRELOADED = {"distributed.client.preload": ["daskup.node.client_preload"], "daskup.fuse": True}
KNOWN = pd.DataFrame({"key": range(100), "few": [0, 1] * 50})


def started(**options):
    return distributed.Client(
        processes=False, protocol="tcp", host="127.0.0.1", n_workers=1, dashboard_address=None, **options
    )


@pytest.fixture
def client():
    with dask.config.set(PRELOADED), started() as running:
        assert isinstance(dask.config.get("scheduler"), FusingScheduler)
        yield running


def test_every_kind_of_result_is_what_it_was(client):
    table = dd.from_pandas(KNOWN, 4)
    doubled = table.assign(key=table["key"] * 2 + 1)
    pd.testing.assert_frame_equal(doubled.compute(), KNOWN.assign(key=KNOWN["key"] * 2 + 1))
    assert doubled.sort_values("key", ascending=False).head(1)["key"].tolist() == [199]
    assert dask.compute(doubled["key"].sum(), doubled["key"].max()) == (10_000, 199)
    assert (da.ones(10, chunks=2) + 1).sum().compute() == 20
    assert dask.delayed(abs)(-1).compute() == 1
    assert len(distributed.futures_of(doubled.persist())) == 4


def test_it_is_still_a_cluster_to_whatever_asks(client):
    assert isinstance(get_scheduler_lock(), distributed.Lock)
    setting = dask.config.get("scheduler")
    assert setting == json.loads(json.dumps(setting)) == "dask.distributed"
    assert yaml.safe_load(yaml.dump(setting)) == yaml.safe_load(yaml.safe_dump(setting)) == "dask.distributed"
    assert type(pickle.loads(pickle.dumps(setting))) is str


def test_dasks_own_switch_turns_it_off(client):
    def tasks(addend):
        with distributed.get_task_stream() as stream:
            ((dd.from_pandas(KNOWN, 4)["key"] + addend) * 2).sum().compute()
        return len(stream.data)

    with dask.config.set({"optimization.fuse.active": False}):
        apart = tasks(1)
    assert tasks(2) < apart


@pytest.mark.parametrize("finds_the_zip", [True, False])
def test_a_client_on_the_hub_starts_with_or_without_the_zip(tmp_path, finds_the_zip):
    (tmp_path / "dask.json").write_text(
        json.dumps(notebook_config(parse_settings({"target": "local"})[0], True))
    )
    if finds_the_zip:
        (tmp_path / "daskup_node").symlink_to(ROOT / "daskup/node")
    script = (
        "import dask, distributed\n"
        "here = dict(processes=False, protocol='tcp', host='127.0.0.1', dashboard_address=None)\n"
        "with distributed.Client(n_workers=0, **here):\n"
        "    print(type(dask.config.get('scheduler')).__name__)"
    )
    env = {"DASK_CONFIG": tmp_path / "dask.json", "PYTHONPATH": tmp_path}
    said = execute(sys.executable, "-c", script, env=env)
    assert said.output.split() == ["FusingScheduler" if finds_the_zip else "str"]


def test_only_the_default_client_changes_the_setting_and_only_while_it_is_open():
    with dask.config.set(PRELOADED):
        with started(set_as_default=False):
            assert dask.config.get("scheduler", None) is None
        started().close()
        assert dask.config.get("scheduler", None) is None
