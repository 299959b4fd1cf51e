"""XGBoost across the cluster, and alone: `daskup run --fetch trees.ubj examples/boosted_trees.py`.

On a cluster with no GPUs, add `--with xgboost-cpu`. The fetched model predicts on any laptop.
"""

import argparse
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import xgboost
import xgboost.dask
from distributed import Client, wait

SETTINGS = {"objective": "binary:logistic", "max_depth": 8}


def make_table(seed, rows, features=30):
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, features), dtype="float32")
    score = x[:, :4].sum(axis=1) + x[:, 4] * x[:, 5] + random.standard_normal(rows) / 2
    return pd.DataFrame(x, columns=[f"x{each}" for each in range(features)]).assign(label=1 * (score > 0))


def across_the_cluster(client, x, y, settings, rounds):
    matrix = xgboost.dask.DaskQuantileDMatrix(client, x, y)
    return xgboost.dask.train(client, settings, matrix, rounds)["booster"]


def alone(client, x, y, settings, rounds):
    return xgboost.train(settings, xgboost.QuantileDMatrix(x, y), rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=100)
    options = parser.parse_args()
    with Client() as client:
        names = client.run(lambda dask_worker: dask_worker.name).values()
        device, library = ("cuda", "cudf") if all(".gpu" in each for each in names) else ("cpu", "pandas")
        settings = SETTINGS | {"device": device}
        table = dd.from_map(make_table, range(len(names)), rows=options.rows // len(names)).to_backend(
            library
        )
        spread = client.persist([table.drop(columns="label"), table["label"]])
        wait(spread)
        unseen = make_table(len(names), options.rows // 10)
        for train, (x, y) in ((alone, client.compute(spread, sync=True)), (across_the_cluster, spread)):
            train(client, x, y, settings, 1)  # This loads the library.
            began = time.perf_counter()
            booster = train(client, x, y, settings, options.rounds)
            seconds = time.perf_counter() - began
            booster.set_param({"device": "cpu"})
            right = (booster.inplace_predict(unseen.drop(columns="label")) > 0.5) == unseen["label"]
            print(
                f"{train.__name__.replace('_', ' ')}: {seconds:.2f} s on {device}, {right.mean():.1%} right"
            )
    booster.save_model("trees.ubj")


if __name__ == "__main__":
    main()
