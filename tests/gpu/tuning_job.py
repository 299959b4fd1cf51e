"""Reads files of several layouts with dask-cudf, and compares what it gets with pandas."""

import sys
from itertools import pairwise
from pathlib import Path

import dask
import dask.dataframe as dd
import dask_cudf
import numpy as np
import pandas as pd
from distributed import Client

ROWS = 52_000
folder, numbers = sys.argv[1], np.arange(ROWS)
known = pd.DataFrame({"key": numbers, "few": numbers % 3, "name": np.array(["a", "bc"])[numbers % 2]})
with dask.config.set({"dataframe.backend": "pandas", "scheduler": "synchronous"}):
    dd.from_pandas(known, 9).to_parquet(f"{folder}/indexed")
    dd.from_pandas(known, 9).to_parquet(f"{folder}/groups", write_index=False, row_group_size=1000)
    dd.from_pandas(known, 4).to_parquet(f"{folder}/by-key", partition_on=["few"])
    dd.from_pandas(known, 520).to_parquet(f"{folder}/many", write_index=False)
for name, edges in {"ranged": range(0, ROWS + 1, ROWS // 4), "uneven": (0, 100, ROWS)}.items():
    Path(folder, name).mkdir()
    for part, (start, stop) in enumerate(pairwise(edges)):
        share = known[start:stop].reset_index(drop=True)
        share.to_parquet(f"{folder}/{name}/{part}.parquet", row_group_size=1000)


def rows(table):
    assert isinstance(table, dask_cudf.DataFrame)
    return sorted(table[["key", "name"]].compute().to_pandas().to_numpy().tolist())


with Client():
    ones = known[known["few"] == 1][["key", "name"]].to_numpy().tolist()
    for memory in (None, 16 * 300_000):
        for name in ("indexed", "groups", "by-key", "many", "ranged", "uneven"):
            with dask.config.set({"daskup.worker-gpu-memory": memory}):
                table = dask_cudf.read_parquet(f"{folder}/{name}")
                assert rows(dd.read_parquet(f"{folder}/{name}", filters=[("few", "==", 1)])) == ones
            assert rows(table[table["few"] == 1]) == ones
            assert len(table) == ROWS
            assert table.head(2)["key"].iloc[0] == 0
            assert table.merge(table, on="key")["key"].sum().compute() == numbers.sum()
            if name != "by-key":  # Labels repeat there without daskup too.
                aligned = table.assign(large=table["key"][table["key"] > 9])
                assert aligned["large"].count().compute() == ROWS - 10
            print(name, table.optimize().npartitions)
    small = dd.from_dict({"key": [2, 1], "name": ["b", "a"]}, npartitions=2)
    assert rows(small.to_backend("pandas").to_backend()) == [[1, "a"], [2, "b"]]
