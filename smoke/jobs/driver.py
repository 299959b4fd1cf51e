"""Runs the steps named on the command line, and prints one line of JSON for each."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

from distributed import Client

from . import answers, bucket, network, polars_query, probes, training
from .cluster import Cluster, describe

STEPS: dict[str, Callable[[Cluster], object]] = {
    "gpus": probes.gpus,
    "allocator": probes.allocator,
    "spilling": probes.spilling,
    "every-worker": answers.every_worker,
    "network": network.links,
    "timeseries-mean": answers.timeseries_mean,
    "groupby": answers.groupby,
    "join": answers.join,
    "transfer": answers.transfer,
    "parquet": answers.parquet,
    "polars": polars_query.totals,
    "xgboost": training.xgboost,
    "cuml": training.cuml,
    "bucket": bucket.round_trips,
}


def main() -> None:
    engine, bucket_url, *steps = sys.argv[1:]
    began = time.monotonic()
    with Client() as client:
        cluster = Cluster(client, engine, bucket_url)
        if not cluster.workers:
            sys.exit("there is no worker")
        for step in steps:
            outcome: dict[str, Any] = {"step": step}
            try:
                outcome["observed"] = STEPS[step](cluster)
            except Exception as error:
                outcome["error"] = describe(error)
            outcome["seconds"], began = time.monotonic() - began, time.monotonic()
            print(f"daskup-smoke:{json.dumps(outcome)}")
