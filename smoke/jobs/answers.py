"""Dataframe jobs whose answers are known. They run on cuDF, or on pandas where there is no GPU."""

import math
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Worker, get_worker

from .cluster import ByValue, CheckError, Cluster, expect, load_collections, on_host

# Rows in each partition: enough to fill a GPU's cores, and few enough for a laptop.
ROWS = 120_000
_PAYLOAD_BYTES = {"cudf": 64_000_000, "pandas": 16_000_000}


def _ids(partition: int) -> Any:
    return np.arange(partition * ROWS, (partition + 1) * ROWS, dtype="int64")


def _partitions(cluster: Cluster) -> int:
    return min(max(2, len(cluster.workers)), 16)


def _sum_of_squares(engine: str) -> int:
    load_collections(engine)  # This must work on every worker, and it speeds up the first real job.
    numbers = import_module(engine).Series(_ids(0))
    return int((numbers * numbers).sum())


def every_worker(cluster: Cluster) -> str:
    known = (ROWS - 1) * ROWS * (2 * ROWS - 1) // 6
    sums = cluster.on_each_worker(_sum_of_squares, cluster.engine)
    for name, total in sums.items():
        expect(f"the sum of squares on {name}", total, known)
    return f"{cluster.engine} summed {ROWS:,} squares correctly on each worker"


def _readings(engine: str, partition: int) -> Any:
    seconds = _ids(partition)
    times = np.datetime64("2000-01-01T00:00:00", "ns") + seconds.astype("timedelta64[s]")
    return import_module(engine).DataFrame({"time": times, "x": seconds / 2})


def timeseries_mean(cluster: Cluster) -> str:
    rows = _partitions(cluster) * ROWS
    readings = cluster.collection(_readings, _partitions(cluster))
    after_first_day = readings[readings["time"] >= np.datetime64("2000-01-02T00:00:00", "ns")]
    mean, known = float(after_first_day["x"].mean().compute()), (86_400 + rows - 1) / 4
    if not math.isclose(mean, known, rel_tol=1e-9):
        raise CheckError(f"the mean is {mean}, and should be {known}")
    return f"the mean of {rows:,} readings, less the first day, is {known}"


def _sales(engine: str, partition: int) -> Any:
    ids = _ids(partition)
    return import_module(engine).DataFrame({"shop": ids % 3, "item": ids % 4, "amount": ids})


def groupby(cluster: Cluster) -> str:
    rows = _partitions(cluster) * ROWS
    sales = cluster.collection(_sales, _partitions(cluster))
    groups = on_host(sales.groupby(["shop", "item"]).agg({"amount": ["mean", "sum", "count"]}).compute())
    expect("the number of groups", len(groups), 12)
    # Each pair of keys picks every twelfth id, from some first one.
    count = rows // 12
    for first in range(12):
        key = (first % 3, first % 4)
        mean = first + 6 * (count - 1)
        found = [float(groups.loc[key, ("amount", name)]) for name in ("mean", "sum", "count")]
        expect(
            f"mean, sum and count of group {key}", [round(n, 3) for n in found], [mean, mean * count, count]
        )
    return f"mean, sum and count of {rows:,} rows are right in all 12 groups"


def _orders(engine: str, partition: int) -> Any:
    return import_module(engine).DataFrame({"id": _ids(partition), "ordered": _ids(partition)})


def _refunds(engine: str, partition: int) -> Any:
    even = _ids(partition)[::-1] * 2
    return import_module(engine).DataFrame({"id": even, "refunded": even * 3})


def _received_bytes(dask_worker: Worker) -> dict[float, int]:
    return {entry["start"]: entry["total"] for entry in dask_worker.transfer_incoming_log}


def join(cluster: Cluster) -> str:
    partitions = _partitions(cluster)
    before = cluster.client.run(ByValue(_received_bytes))
    orders = cluster.collection(_orders, partitions)
    refunds = cluster.collection(_refunds, partitions, first_worker=1)
    joined = orders.merge(refunds, on="id", shuffle_method="tasks", broadcast=False)
    checked = joined.assign(rows=1, mismatched=(joined["refunded"] != joined["ordered"] * 3).astype("int64"))
    totals = on_host(checked[["rows", "id", "mismatched"]].sum().compute())
    cluster.moved_bytes = sum(
        size
        for address, transfers in cluster.client.run(ByValue(_received_bytes)).items()
        for began, size in transfers.items()
        if began not in before.get(address, {})
    )
    matches = partitions * ROWS // 2
    expect("the number of joined rows", totals["rows"], matches)
    expect("the sum of the joined keys", totals["id"], matches * (matches - 1))
    expect("the number of wrongly paired rows", totals["mismatched"], 0)
    return f"{matches:,} of {partitions * ROWS:,} rows found their match"


def transfer(cluster: Cluster) -> str:
    if cluster.moved_bytes is None:
        raise CheckError("the join did not finish")
    # Far more than the few totals that move in any case.
    if cluster.moved_bytes < ROWS:
        raise CheckError(f"the join moved only {cluster.moved_bytes} bytes between workers")
    moved = f"the join moved {cluster.moved_bytes / 1e6:.1f} MB between workers"
    return f"{moved}; {_bandwidth(cluster)}"


def _payload(engine: str) -> Any:
    return import_module(engine).Series(np.arange(_PAYLOAD_BYTES[engine] // 8))


def _arrival(dask_worker: Worker, key: str) -> dict[str, Any]:
    entry = next(each for each in reversed(dask_worker.transfer_incoming_log) if key in each["keys"])
    return {name: entry[name] for name in ("who", "total", "duration")}


def _bandwidth(cluster: Cluster) -> str:
    """Time a large column's transfer from the first worker to the last, which may be on another node."""
    first, *_, last = cluster.workers
    arrivals = []
    for _ in range(2):  # The first transfer may have to open the connection.
        sent = cluster.submit(0, _payload, cluster.engine)
        rows = cluster.submit(-1, _length, sent).result()
        expect("the number of rows that arrived", rows, _PAYLOAD_BYTES[cluster.engine] // 8)
        arrivals += cluster.client.run(
            ByValue(_arrival), key=sent.key, workers=[cluster.workers[last]]
        ).values()
    best = min(arrivals, key=lambda each: each["duration"])
    transport, megabytes = best["who"].partition(":")[0], best["total"] / 1e6
    speed = f"{megabytes / best['duration']:,.0f} MB/s"
    return f"{megabytes:.0f} MB went from {first} to {last} over {transport}, at {speed}"


def _length(column: Any) -> int:
    return len(column)


def _round_trip(engine: str) -> list[str]:
    """Returns the columns that came back changed."""
    library = import_module(engine)
    written = _readings(engine, 0)
    written["label"] = library.Series(["", "caf\u00e9", None] * (ROWS // 3))
    with tempfile.TemporaryDirectory(dir=get_worker().local_directory) as folder:
        path = str(Path(folder, "readings.parquet"))
        written.to_parquet(path)
        read = library.read_parquet(path)
    return [
        name for name in written.columns if name not in read.columns or not read[name].equals(written[name])
    ]


def parquet(cluster: Cluster) -> str:
    """Each worker uses its own disk, since nodes may share none."""
    changes = cluster.on_each_worker(_round_trip, cluster.engine)
    for name, columns in changes.items():
        if columns:
            raise CheckError(f"on {name}, {', '.join(columns)} came back changed")
    return f"{ROWS:,} rows of times, numbers and text came back unchanged on each worker"
