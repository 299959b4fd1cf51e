# /// script
# dependencies = ["matplotlib", "scikit-learn"]
# ///
"""One random forest, trained four ways: `daskup run --fetch forest examples/random_forest.py`.

A cluster with no GPUs runs the first two. The folder `forest` gets a chart, and the last model as
scikit-learn's, which predicts on any laptop.
"""

import argparse
import sys
import time
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
from distributed import Client, wait
from matplotlib import pyplot
from sklearn.ensemble import RandomForestClassifier

_WARM_UP_ROWS = 2000
_FEWEST_ROWS = 20


def make_table(rows, features=30):
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, features), dtype="float32")
    score = x[:, :4].sum(axis=1) + x[:, 4] * x[:, 5] + random.standard_normal(rows) / 2
    return pd.DataFrame(x, columns=[f"x{each}" for each in range(features)]).assign(label=score > 0)


def settings_of(trees, depth):
    return {"n_estimators": trees, "max_depth": depth, "max_features": "sqrt", "random_state": 0}


# Each way puts the rows in place, and returns three functions: to fit, to predict, and to give the model as
# scikit-learn's. Only the first two are timed.


def scikit_learn(client, x, y, unseen, forest):
    model = RandomForestClassifier(**forest, n_jobs=-1)
    return lambda: model.fit(x, y), lambda: model.predict(unseen), lambda: model


def grow_trees(x, y, forest, neighbours):
    with joblib.parallel_config("threading"):  # In a Dask worker, the default would allow only one core.
        return RandomForestClassifier(**forest, n_jobs=max(1, joblib.cpu_count() // neighbours)).fit(x, y)


def vote(part, rows):
    with joblib.parallel_config("threading"):
        return part.predict_proba(rows) * len(part)


def dask_on_cpus(client, x, y, unseen, forest):
    """Every worker gets all the rows, and grows its share of the trees."""
    workers = client.scheduler_info(n_workers=-1)["workers"]
    on_host = Counter(each["host"] for each in workers.values())
    shares = np.array_split(range(forest["n_estimators"]), min(len(workers), forest["n_estimators"]))
    x, y, unseen = client.scatter([x, y, unseen], broadcast=True, hash=False)
    parts = []

    def fit():
        for share, (address, worker) in zip(shares, workers.items(), strict=False):
            own = forest | {"n_estimators": len(share), "random_state": int(share[0])}
            parts.append(client.submit(grow_trees, x, y, own, on_host[worker["host"]], workers=[address]))
        wait(parts)

    def predict():
        votes = client.map(vote, parts, rows=unseen)
        return sum(client.gather(votes)).argmax(axis=1)

    def whole():
        model, *others = client.gather(parts)
        model.estimators_ += [tree for part in others for tree in part.estimators_]
        return model.set_params(n_estimators=len(model.estimators_))

    return fit, predict, whole


def cuml_on_one_gpu(client, x, y, unseen, forest):
    import cuml
    import cupy

    model, (x, y, unseen) = cuml.RandomForestClassifier(**forest), map(cupy.asarray, (x, y, unseen))
    return lambda: model.fit(x, y), lambda: model.predict(unseen).get(), model.as_sklearn


def dask_cuml(client, x, y, unseen, forest):
    import cuml.dask.ensemble

    def spread(table):
        workers = list(client.nthreads())
        shares = np.array_split(np.arange(len(table)), len(workers))
        parts = [client.scatter(table.iloc[rows], [each]) for rows, each in zip(shares, workers, strict=True)]
        return dd.from_delayed(parts, meta=table.iloc[:0]).to_backend("cudf").persist()

    x, y, unseen = map(spread, (pd.DataFrame(x), pd.Series(y), pd.DataFrame(unseen)))
    wait([x, y, unseen])
    model = cuml.dask.ensemble.RandomForestClassifier(**forest)
    return (
        lambda: model.fit(x, y),
        lambda: model.predict(unseen).compute().to_numpy(),
        lambda: model.get_combined_model().as_sklearn(),
    )


def split(table, target):
    """Returns the rows to learn from and a tenth to hold out, each as features and labels."""
    features = table.drop(columns=target).select_dtypes(["number", "bool"], exclude="timedelta")
    if unused := [str(each) for each in table if each not in (*features, target)]:
        print(f"Left out, as they are not numbers: {', '.join(unused)}.", file=sys.stderr)
    x = features.to_numpy("float32", na_value=np.nan)
    # cuML takes no missing values, and all four ways must get the same rows.
    rows = np.flatnonzero(np.isfinite(x).all(axis=1) & table[target].notna().to_numpy())
    if len(rows) < len(table):
        print(f"Rows left out for a missing or infinite value: {len(table) - len(rows):,}.", file=sys.stderr)
    if len(rows) < _FEWEST_ROWS or features.empty:
        sys.exit(f"The data needs a column of numbers besides {target!r}, and {_FEWEST_ROWS} complete rows.")
    held_out, kept = np.split(np.random.default_rng(1).permutation(rows), [len(rows) // 10])
    return [(x[each], np.asarray(table[target].iloc[each].tolist())) for each in (kept, held_out)]


def compare(client, table, target="label", trees=100, depth=16):
    """Returns a row for each way, and the last model."""
    ways = {"scikit-learn": scikit_learn, "Dask on CPUs": dask_on_cpus}
    names = client.run(lambda dask_worker: dask_worker.name).values()
    if find_spec("cuml") and all(".gpu" in each for each in names):
        ways |= {"cuML": cuml_on_one_gpu, "Dask-cuML": dask_cuml}
    (x, y), (unseen, truth) = split(table, target)
    forest, results = settings_of(trees, depth), {}
    for name, prepare in ways.items():
        for rows in (_WARM_UP_ROWS, None):  # The first pass loads the library.
            # The models learn each label's place among the sorted labels.
            labels, places = np.unique(y[:rows], return_inverse=True)
            fit, predict, export = prepare(client, x[:rows], places.astype("int32"), unseen[:rows], forest)
            began = time.perf_counter()
            fit()
            fitted = time.perf_counter()
            guesses = predict()
            seconds = {"fit, s": fitted - began, "predict, s": time.perf_counter() - fitted}
        results[name] = seconds | {"accuracy": (labels[guesses.astype(int)] == truth).mean()}
    model = export()
    model.classes_ = labels
    return pd.DataFrame(results).T, model


def chart(results):
    figure, axes = pyplot.subplots(figsize=(7, 2.5), layout="constrained")
    bars = axes.barh(results.index, results["fit, s"])
    notes = [f"{row['fit, s']:.1f} s, {row['accuracy']:.1%} right" for _, row in results.iterrows()]
    axes.bar_label(bars, notes, padding=4)
    axes.set(xlabel="Seconds to fit", xlim=(0, 1.4 * results["fit, s"].max()))
    axes.invert_yaxis()
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000, help="of made-up data")
    parser.add_argument("--data", help="Parquet, at a path or in a bucket")
    parser.add_argument("--target", default="label", help="the column to predict")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--depth", type=int, default=16)
    options = parser.parse_args()
    table = pd.read_parquet(options.data) if options.data else make_table(options.rows)
    if options.target not in table:
        parser.error(f"--target: the data has no column {options.target!r}")
    with Client() as client:
        results, model = compare(client, table, options.target, options.trees, options.depth)
    print(results.round(3))
    (folder := Path("forest")).mkdir(exist_ok=True)
    chart(results).savefig(folder / "times.png")
    joblib.dump(model, folder / "model.joblib")


if __name__ == "__main__":
    main()
