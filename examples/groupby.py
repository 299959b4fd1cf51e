"""A group-by and a join on the cluster: `daskup run examples/groupby.py --rows 10000000`.

It uses cuDF where the cluster has GPUs, and pandas where it has none.
"""

import argparse
from importlib import import_module

import dask.dataframe as dd
import numpy as np
from distributed import Client


def make_orders(start: int, rows: int, library: str) -> object:
    ids = np.arange(start, start + rows)
    return import_module(library).DataFrame({"shop": ids % 5, "amount": ids % 100})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows

    with Client() as client:
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        library = "cudf" if all(".gpu" in worker["name"] for worker in workers) else "pandas"
        if library == "cudf":
            import_module("dask_cudf")
        size = rows // len(workers)
        orders = dd.from_map(make_orders, [i * size for i in range(len(workers))], args=[size, library])
        shops = import_module(library).DataFrame({"shop": range(5), "city": list("ABABC")})
        totals = orders.merge(shops, on="shop").groupby("city")["amount"].sum().compute()
    print(f"{library}, {rows:,} rows:")
    print(totals.sort_index())


if __name__ == "__main__":
    main()
