"""cuDF's frames between the head and a kernel that has no GPU."""

import json
from contextlib import closing

from tests.gpu.clusters import started
from tests.testbeds.notebooks import Kernel

MAKES = """
import pandas as pd
given = pd.DataFrame(
    {
        "x": [0.5, None, 2.0],
        "s": ["a", None, "\\u00df"],
        "c": pd.Categorical(["u", "v", "u"]),
        "t": pd.to_datetime(["2020-01-01", None, "2021-06-01"]),
    },
    index=pd.Index([5, 7, 9], name="row"),
)
"""
MOVES = """%%daskup -i given -o frame,column,whole
import cudf
frame = cudf.from_pandas(given)
column = frame["x"]
whole = cudf.DataFrame({"n": cudf.Series([1, None, 3], dtype="int64")})
"""
COMPARES = """
pd.testing.assert_frame_equal(frame, given)
pd.testing.assert_series_equal(column, given["x"])
whole["n"].fillna(-1).astype(int).tolist(), "cudf" in __import__("sys").modules
"""


def test_cudfs_frames_arrive_as_pandas(make_cluster, real_gpu, tmp_path):
    cluster = started(make_cluster, real_gpu, warmUp=False)
    (tmp_path / "out.json").write_text(json.dumps(cluster.outputs))
    with closing(Kernel(tmp_path)) as kernel:
        for cell in ("%daskup --outputs out.json", MAKES, MOVES):
            assert kernel.run(cell) == {}
        assert kernel.run(COMPARES) == {"result": {"text/plain": "([1, -1, 3], False)"}}
