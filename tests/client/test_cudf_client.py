import sys

from tests.testbeds.commands import execute

TUNE = """
from types import SimpleNamespace
from daskup.client.cudf_client import tune_for_cudf
for config in ({"daskup": {"follow-pandas": False}}, {"daskup": {"fuse": True}}):
    tune_for_cudf(None, SimpleNamespace(dask=config))
from daskup_node.pandas_compat.exprs import ToPandas
print(ToPandas.__module__)
"""


def test_graphs_name_classes_as_the_nodes_do_and_only_an_old_cluster_gets_a_warning():
    done = execute(sys.executable, "-c", TUNE)
    assert done.stdout.strip() == "daskup_node.pandas_compat.exprs"
    assert done.stderr.count("Upgrade it with `daskup up`") == 1
