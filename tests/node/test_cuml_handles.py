import sys

from tests.testbeds.commands import execute

# raft-dask makes its handles in this way.
COMMS = """
Handle = dict
def build(streams_per_handle):
    return Handle(n_streams=streams_per_handle)
"""
WORKER = """
from daskup.node.training.streams import order_cumls_streams
order_cumls_streams()
from raft_dask.common.comms import build
print(build(0), build(1))
"""
# cuML's forests find their handles in this way.
FORESTS = """
sessions = {count: {"nworkers": count, "handle": "shared"} for count in (1, 2)}
def get_raft_comm_state(session, worker):
    return sessions[session]
def handle(session):
    return get_raft_comm_state(session, None)["handle"]
"""
FOREST_WORKER = """
from daskup.node.training.lone_fits import skip_lone_collectives
skip_lone_collectives()
from cuml.dask.ensemble.base import handle, sessions
print(handle(1), handle(2), sessions[1]["handle"])
"""


def test_only_a_handle_with_no_pool_gets_the_legacy_stream(tmp_path):
    (package := tmp_path / "raft_dask/common").mkdir(parents=True)
    (package / "comms.py").write_text(COMMS)
    (package.parent / "__init__.py").touch()
    said = execute(sys.executable, "-c", WORKER, cwd=tmp_path).stdout
    assert said == "{'stream': 1, 'n_streams': 0} {'stream': None, 'n_streams': 1}\n"


def test_only_a_forest_on_one_worker_gets_no_handle(tmp_path):
    (package := tmp_path / "cuml/dask/ensemble").mkdir(parents=True)
    (package / "base.py").write_text(FORESTS)
    (tmp_path / "cuml/__init__.py").touch()
    # raft-dask must still find its handle, to close it.
    said = execute(sys.executable, "-c", FOREST_WORKER, cwd=tmp_path).stdout
    assert said == "None shared shared\n"
