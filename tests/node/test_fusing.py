"""The `scheduler` setting must go on meaning to Dask, and to other libraries, what it meant."""

import json
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import pandas as pd
import pytest
from dask.utils import get_scheduler_lock

from daskup.node.fusing import FusingScheduler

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
    assert type(pickle.loads(pickle.dumps(setting))) is str


def test_only_the_default_client_changes_the_setting_and_only_while_it_is_open():
    with dask.config.set(PRELOADED):
        with started(set_as_default=False):
            assert dask.config.get("scheduler", None) is None
        started().close()
        assert dask.config.get("scheduler", None) is None
