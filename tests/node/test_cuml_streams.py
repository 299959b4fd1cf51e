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


def test_only_a_handle_with_no_pool_gets_the_legacy_stream(tmp_path):
    (package := tmp_path / "raft_dask/common").mkdir(parents=True)
    (package / "comms.py").write_text(COMMS)
    (package.parent / "__init__.py").touch()
    said = execute(sys.executable, "-c", WORKER, cwd=tmp_path).stdout
    assert said == "{'stream': 1, 'n_streams': 0} {'stream': None, 'n_streams': 1}\n"
