"""Which steps go to pandas, and in which processes. tests/gpu/test_pandas.py checks the answers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from daskup.node.archive import build_archive
from daskup.plan import NOTEBOOK_STARTUP, notebook_config
from daskup.settings.parse import parse_settings

STAND_INS = [Path(__file__).parents[1] / "testbeds" / name for name in ("pretend_frames", "pretend_gpu")]
# The columns that go to pandas, the steps that check each partition, and the library of the result.
PLACES = {
    "f[f.x != 0]": ([], ["__ne__"], "cudf"),
    "f[~(f.s == 'a') & (f.k > 0)].k * 2": ([], ["__eq__", "__gt__", "__mul__"], "cudf"),
    "f.k // f.k": ([], ["__floordiv__"], "cudf"),
    "f.k ** 3": (["k"], [], "cudf"),
    "np.log(f.x)": (["x"], [], "cudf"),
    "f.x.astype(str)": (["x"], [], "cudf"),
    "f.assign(new=lambda q: q.x.astype(str))": (["x"], [], "cudf"),
    "f.s.str.contains('a.*b')": ([], ["str.contains"], "cudf"),
    "f.s.str.contains(r'\\w')": (["s"], [], "cudf"),
    "f.replace(1, 2).k": (["k"], [], "cudf"),
    "f.t.dt.date": (["t"], [], "pandas"),
    "f.s.str.split().str.len() + f.k": (["k", "s"], [], "pandas"),
    "f.groupby('k').agg({'x': 'sum'})": ([], [], "cudf"),
    "f.groupby('k').x.prod()": (["k", "x"], [], "cudf"),
    "dd.to_numeric(f.s, errors='coerce')": (["s"], [], "cudf"),
    "dd.concat([f.k, f.x])": (["k", "x"], [], "cudf"),
    "dd.read_csv(folder + '/table.csv')": ([], [], "cudf"),
    "f[['k', 'x']].map_partitions(lambda q: q[q.k > 0])": ([], [], "cudf"),
    "f[['k', 's']].map_partitions(lambda q: q[q.s != 'a'])": (["k", "s"], [], "cudf"),
    "f.k.map_partitions(lambda column: column % 2)": (["k"], [], "cudf"),
    "f.k.map_partitions(lambda column: column % len(column.to_cupy()))": ([], [], "cudf"),
    "f[['k', 's']].map_partitions(lambda q: q != 0)": (["k", "s"], [], "cudf"),
    "f.s.astype(pd.CategoricalDtype(['a', 'b c', '\u00df'], ordered=True))": (["s"], [], "pandas"),
    "dd.from_delayed([dask.delayed(f.compute())], meta=f._meta).k > 0": ([], ["__gt__"], "cudf"),
    "opted_out(lambda: f.x.astype(str))": ([], [], "cudf"),
}


def python(*arguments, path=(), **env):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (*path, *STAND_INS))), **env}
    done = subprocess.run([sys.executable, *map(str, arguments)], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    return json.loads(
        python(Path(__file__).with_name("pandas_probe.py"), tmp_path_factory.mktemp("t"), *PLACES)
    )


@pytest.mark.parametrize("line", PLACES)
def test_only_the_columns_that_need_it_go_to_pandas(places, line):
    assert tuple(places[line].values()) == PLACES[line]


@pytest.mark.parametrize(("before", "setting"), [("", "True"), ("import cudf", "True"), ("", "False")])
def test_a_notebook_on_the_hub_follows_pandas_without_a_client(tmp_path, before, setting):
    (archive := tmp_path / "agent.zip").write_bytes(build_archive())
    code = f"""
import sys
{before}
{NOTEBOOK_STARTUP}
assert {bool(before)} or not {{"cudf", "dask", "pandas"}} & set(sys.modules)
import cudf
print(cudf.get_option("mode.pandas_compatible"))
"""
    assert python("-c", code, path=[archive], DASK_DASKUP__FOLLOW_PANDAS=setting) == setting


@pytest.mark.parametrize("finds_the_zip", [True, False])
def test_a_client_on_the_hub_starts_with_or_without_the_zip(tmp_path, finds_the_zip):
    (config := tmp_path / "dask.json").write_text(json.dumps(notebook_config(parse_settings({})[0], True)))
    (archive := tmp_path / "agent.zip").write_bytes(build_archive())
    code = """
import distributed
here = dict(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None)
with distributed.Client(n_workers=0, **here):
    import cudf
    print(cudf.get_option("mode.pandas_compatible"))
"""
    assert python(
        "-c", code, path=[archive] * finds_the_zip, DASK_CONFIG=str(config), PRETEND_GPUS="[]"
    ) == str(finds_the_zip)


RESULTS = """
import sys, dask, distributed
from daskup.node.pandas_compat.preload import follow_pandas
follow_pandas()
import dask.dataframe as dd
here = dict(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None)
client = distributed.Client(n_workers=1, **here)
f = dd.from_dict({"k": [2, 1, 3]}, npartitions=2)
f = f[f.k > 0]
for cells in sys.argv[1:]:
    names = {"f": f, "dask": dask, "client": client}
    for cell in cells.split("; "):
        exec(cell, names)
    print(type(names["r"]).__module__.partition(".")[0])
"""
# Each is a notebook's cells, with the library of its result.
RESULT_CLASSES = {
    "r = f.compute()": "pandas",
    "r = f.head()": "pandas",
    "r = f.pipe(lambda each: each.compute())": "pandas",
    "g = f.copy(); g.columns = ['a']; r = dask.compute(g)[0]": "pandas",
    "p = f.to_delayed()[0].compute(); r = f.compute()": "pandas",
    "import weakref; gone = weakref.proxy(set()); r = f.compute()": "pandas",
    "r = f.persist().k.compute()": "pandas",
    "r = f.set_index('k').tail()": "pandas",
    "r = dask.compute(f, f.k.sum())[0]": "pandas",
    "r = client.compute(f).result()": "pandas",
    "r = dask.delayed(lambda frame: frame)(f).compute()": "pandas",
    "import cudf; r = f.compute()": "cudf",
    "from dask_cudf.core import DataFrame; r = dask.compute(f)[0]": "cudf",
    "r = [f.compute() for _ in ('cuda', 'cudf')][0]": "cudf",
    "r = dask.dataframe.map_partitions(__import__('cudf').from_pandas, f, meta=f._meta.to_pandas())"
    ".to_delayed()[0].compute()": "pandas",
    "engine = 'cudf'; r = f.head()": "cudf",
    "def run():\n import cudf\n return f.compute(); r = run()": "cudf",
    "r = f.compute()\ndef later():\n return r.to_pandas()": "cudf",
    "with dask.config.set({'daskup.follow-pandas': False}):\n r = f.compute()": "cudf",
}


def test_a_script_for_the_gpu_gets_cudfs_frames_in_its_threads_and_after_a_second_client():
    code = """
from concurrent.futures import ThreadPoolExecutor
from daskup.node.pandas_compat.preload import follow_pandas
follow_pandas()
import dask.dataframe as dd, dask_cudf.core
follow_pandas()
f = dd.from_dict({"k": [1]}, npartitions=1)
print(type(ThreadPoolExecutor().submit(f.compute).result()).__module__)
print(type(dd.from_pandas(f._meta.to_pandas())).__module__)
"""
    printed = python("-c", code, DASK_DASKUP__FOLLOW_PANDAS="True", DASK_DATAFRAME__BACKEND="cudf")
    assert printed.split() == ["cudf", "daskup.node.pandas_compat.collections"]


def test_only_code_for_the_gpu_gets_cudfs_frames_as_results():
    settings = {"DASK_DASKUP__FOLLOW_PANDAS": "True", "DASK_DASKUP__FUSE": "True", "PRETEND_GPUS": "[]"}
    printed = python("-c", RESULTS, *RESULT_CLASSES, DASK_DATAFRAME__BACKEND="cudf", **settings)
    assert dict(zip(RESULT_CLASSES, printed.split(), strict=True)) == RESULT_CLASSES


@pytest.mark.parametrize(
    "module",
    ["gpu.optimizer", "gpu.query_plan"]
    + [f"pandas_compat.{name}" for name in ("collections", "exprs", "joins", "sorting")],
)
def test_a_graph_may_load_any_of_its_modules_before_dask(module):
    code = f"""
from daskup.node.pandas_compat.preload import follow_pandas
follow_pandas()
import daskup.node.{module}, dask.dataframe as dd
print(type(dd.from_dict({{"k": [1]}}, npartitions=1)).__module__)
"""
    printed = python("-c", code, DASK_DASKUP__FOLLOW_PANDAS="True", DASK_DATAFRAME__BACKEND="cudf")
    assert printed == "daskup.node.pandas_compat.collections"
