"""Small models whose answers are known, and are wrong unless every worker's rows took part."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .cluster import Cluster, expect

_ROWS = 1000
_SLOPES = {"x": 100, "z": 8}


def _examples(engine: str, part: int) -> Any:
    rows = import_module("numpy").arange(_ROWS)
    x, z = rows % 2, rows // 2 % 2
    columns = {"x": x, "z": z, "y": part + _SLOPES["x"] * x + _SLOPES["z"] * z}
    return import_module(engine).DataFrame({name: each.astype("float64") for name, each in columns.items()})


def _data(cluster: Cluster) -> tuple[Any, Any, float]:
    """The features, the target, and the target's mean where the features are 0."""
    table = cluster.collection(_examples, len(cluster.workers))
    return table[list(_SLOPES)], table["y"], (len(cluster.workers) - 1) / 2


def xgboost(cluster: Cluster) -> tuple[str, str]:
    """Returns the check's status and detail."""
    if not find_spec("xgboost"):
        return "skip", "XGBoost is not installed"
    library, (features, target, base) = import_module("xgboost.dask"), _data(cluster)
    matrix = library.DaskDMatrix(cluster.client, features, target)
    device = "cuda" if cluster.engine == "cudf" else "cpu"
    # One tree with no shrinkage predicts the mean of each leaf.
    options = {"device": device, "eta": 1, "lambda": 0, "base_score": 0}
    booster = library.train(cluster.client, options, matrix, num_boost_round=1)["booster"]
    booster.set_param({"device": "cpu"})
    found = booster.inplace_predict(_examples("pandas", 0)[list(_SLOPES)][:4])
    expect("the predictions", [round(float(each) - base, 2) for each in found], [0, 100, 8, 108])
    version = import_module("xgboost").__version__
    return "pass", f"XGBoost {version} trained on {len(matrix.worker_map)} workers ({device})"


def cuml(cluster: Cluster) -> tuple[str, str]:
    """Returns the check's status and detail."""
    if missing := [each for each in ("cuml", "raft_dask") if not find_spec(each)]:
        return "skip", f"{missing[0].replace('_', '-')} is not installed"
    features, target, base = _data(cluster)
    model = import_module("cuml.dask.linear_model").LinearRegression(client=cluster.client)
    fitted = model.fit(features, target).get_combined_model()
    slopes = import_module("cupy").asarray(fitted.coef_).ravel().tolist()
    expect("the slopes", [round(each, 2) for each in slopes], list(_SLOPES.values()))
    expect("the intercept", round(float(fitted.intercept_), 2), base)
    return "pass", f"cuML {import_module('cuml').__version__} fitted a line on {len(model.ranks)} workers"
