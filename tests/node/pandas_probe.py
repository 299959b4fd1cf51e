"""For test_follow_pandas.py: prints where the stand-in for cuDF leaves each line's steps."""

import json
import sys
from importlib import import_module

import dask
import numpy as np
import pandas as pd

from daskup.node.pandas_compat.preload import follow_pandas

dask.config.set({"dataframe.backend": "cudf", "daskup.follow-pandas": True, "scheduler": "synchronous"})
dask.config.set({"dataframe.convert-string": False})
follow_pandas()
dd = import_module("dask.dataframe")
assert "cudf" not in sys.modules

folder, *lines = sys.argv[1:]
table = pd.DataFrame({"k": [1, 2, 1, 0], "x": [0.5, None, 2.0, 4.0], "s": ["a", None, "b c", "\u00df"]})
table.assign(t=pd.Timestamp("2024-01-01")).to_parquet(f"{folder}/table.parquet")
table.to_csv(f"{folder}/table.csv")
# Turning it off for the line that imports dask-cudf must not turn it off for the rest.
with dask.config.set({"daskup.follow-pandas": False}):
    dd.read_parquet(f"{folder}/table.parquet")
names = {
    "f": dd.read_parquet(f"{folder}/table.parquet"),
    "dask": dask,
    "dd": dd,
    "pd": pd,
    "np": np,
    "folder": folder,
}


def opted_out(build):
    with dask.config.set({"daskup.follow-pandas": False}):
        return build()


def describe(line):
    result = eval(line, names | {"opted_out": opted_out})
    steps = list(result.optimize(fuse=False).expr.walk())
    return {
        "to pandas": sorted(
            {name for each in steps if type(each).__name__ == "ToPandas" for name in each.columns}
        ),
        "checked": sorted({each.step for each in steps if type(each).__name__ == "ColumnStep"}),
        "ends in": type(result.compute()).__module__.partition(".")[0],
    }


print(json.dumps({line: describe(line) for line in lines}))
