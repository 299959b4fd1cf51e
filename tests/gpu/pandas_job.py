"""Runs each line of lines/*.txt on the `cudf` backend and on pandas, and prints the outcomes as JSON.

usage: pandas_job.py FOLDER PARTITIONS [SHARD SHARDS]

Values, types, labels and the order of rows must be equal, and a line that raises on pandas must raise. Only
the class of a result may differ, and what the two patterns below allow.
"""

import datetime
import json
import re
import sys
import tempfile
import warnings
from contextlib import nullcontext
from decimal import Decimal
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client
from pandas_tables import write_tables

# Dask promises no order of rows after these, unless the line then sorts them.
UNORDERED = re.compile(r"\b(groupby|merge|join|value_counts|unique|drop_duplicates|shuffle)\((?!.*sort)")
# These add up floats, in an order that is not fixed.
SUMMING = re.compile(r"\b(sum|mean|std|var|sem|skew|corr|cov|describe|cumsum)\b")
ON_PANDAS = {
    "dataframe.backend": "pandas",
    "dataframe.convert-string": False,
    "scheduler": "synchronous",
}
# Marks a line that Dask itself gets wrong on pandas, so that plain pandas gives the answer.
WITHOUT_DASK = "# without Dask"


def on_host(result):
    """This file names no GPU library, so its frames must arrive as pandas'."""
    result = result.compute() if dask.is_dask_collection(result) else result
    assert not hasattr(result, "to_pandas"), type(result)
    return result.get() if hasattr(result, "__cuda_array_interface__") else result


def rows(result):
    """Without the labels, which after a join depend on the partition that a row was hashed to."""
    table = on_host(result)
    return table.set_axis(np.zeros(len(table), int))


def written(frame, how, **options):
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder:
        if how == "parquet":
            frame.to_parquet(folder, **options)
            return pd.read_parquet(folder)
        getattr(frame, f"to_{how}")(f"{folder}/*.txt", **options)
        return [path.read_bytes() for path in sorted(Path(folder).iterdir())]


def fitted(frame):
    from sklearn.linear_model import LinearRegression

    table = on_host(frame[["y", "k"]])
    return LinearRegression().fit(table[["y"]], table["k"]).coef_[0]


def as_table(result, is_ordered):
    if isinstance(result, pd.Index | np.ndarray):
        result = pd.DataFrame(result) if result.ndim == 2 else pd.Series(result)
    table = result.to_frame(name=str(result.name)) if result.ndim == 1 else result
    labels = table.index.to_frame(index=False).rename(columns=lambda name: f"index {name}")
    table = pd.concat([labels, table.reset_index(drop=True).rename(columns=repr)], axis=1)
    table = table.infer_objects()
    for position in np.flatnonzero(table.dtypes == np.dtype(object)):  # None and NaN are both missing there.
        table.isetitem(position, table.iloc[:, position].where(table.iloc[:, position].notna(), None))
    if not is_ordered:
        keys = table.map(lambda value: f"{value + 0:.6g}" if isinstance(value, float) else str(value))
        table = table.iloc[sorted(range(len(table)), key=keys.to_numpy().tolist().__getitem__)]
    return table.reset_index(drop=True)


def assert_same(got, wanted, line):
    tolerance = (1e-5 if "f32" in line else 1e-10) if SUMMING.search(line) else 0
    if isinstance(wanted, pd.DataFrame | pd.Series | pd.Index | np.ndarray):
        assert got.ndim == wanted.ndim, f"{got.ndim} dimensions"
        tables = [as_table(each, not UNORDERED.search(line)) for each in (got, wanted)]
        closeness = {"rtol": tolerance, "atol": tolerance} if tolerance else {"check_exact": True}
        pd.testing.assert_frame_equal(*tables, **closeness)
    elif isinstance(wanted, float | np.floating) and isinstance(got, float | np.floating):
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)
    else:
        got, wanted = map(as_python, (got, wanted))
        assert (type(got), got) == (type(wanted), wanted) or got is wanted, f"{got!r:.200} != {wanted!r:.200}"


def as_python(value):
    if isinstance(value, np.datetime64 | np.timedelta64):
        return pd.Series([value]).iloc[0]
    return value.item() if isinstance(value, np.generic) else value


def tables_in(folder):
    return {name: dd.read_parquet(f"{folder}/{name}", blocksize=None, index="row") for name in "fhzum"}


def evaluate(line, names):
    """Returns the result or the error, and whether the graph has a step in pandas."""
    uses_pandas = False
    try:
        result = eval(
            line, {name: each.copy() if hasattr(each, "expr") else each for name, each in names.items()}
        )
        if hasattr(result, "expr"):
            uses_pandas = any(type(each).__name__ in ("ToPandas", "ToCudf") for each in result.expr.walk())
        return on_host(result), uses_pandas
    except Exception as error:
        return error, uses_pandas


def outcome(line, on_gpu, on_pandas):
    with dask.config.set(ON_PANDAS):
        if WITHOUT_DASK in line:
            on_pandas = {name: on_host(each) for name, each in on_pandas.items()}
        wanted, _ = evaluate(line, on_pandas)
    got, uses_pandas = evaluate(line, on_gpu)
    if isinstance(got, Exception):
        return "both raise" if isinstance(wanted, Exception) else "raises", repr(got)
    if isinstance(wanted, Exception):
        return "differs", f"pandas raises {wanted!r}"
    try:
        assert_same(got, wanted, line)
    except (AssertionError, AttributeError) as difference:
        return "differs", str(difference)
    return "same in pandas" if uses_pandas else "same", ""


def main(folder, partitions, shard=0, shards=1):
    warnings.simplefilter("ignore")
    dask.config.set({"optimization.tune.active": False})  # It joins partitions, and each backend differently.
    shared = {"dd": dd, "np": np, "pd": pd, "datetime": datetime, "Decimal": Decimal, "folder": folder}
    shared |= {each.__name__: each for each in (rows, written, fitted, on_host)}
    shared["p"] = write_tables(Path(folder), int(partitions))
    shared["small"] = pd.DataFrame({"k": range(20), "name": [f"n{i}" for i in range(20)]})
    files = sorted(Path(__file__).with_name("lines").glob("*.txt"))
    lines = [line for file in files for line in file.read_text().splitlines() if line and line[0] != "#"]
    with Client() if dask.config.get("scheduler-address", None) else nullcontext():
        with dask.config.set(ON_PANDAS):
            on_pandas = shared | tables_in(folder)
        on_gpu = shared | tables_in(folder)
        assert hasattr(on_gpu["f"]._meta, "to_pandas"), "the default backend is not cudf"
        for line in lines[int(shard) :: int(shards)]:
            found, detail = outcome(line, on_gpu, on_pandas)
            print(json.dumps({"line": line, "outcome": found, "detail": detail[:600]}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
