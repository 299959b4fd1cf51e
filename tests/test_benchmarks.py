"""Keeps the benchmarks of overheads and of training alive, at a size that says nothing of speed."""

import json
import sys

import numpy as np
import pytest

from benchmarks.clusters import by_hand
from benchmarks.overheads.__main__ import WORKLOAD
from benchmarks.overheads.tables import write_tables
from tests.testbeds import downloads
from tests.testbeds.commands import ROOT, execute

pytestmark = pytest.mark.e2e

ROWS = 6400


@pytest.mark.long
def test_every_query_gets_its_known_answer_on_agents_that_are_started_by_hand(tmp_path):
    answers = write_tables(tmp_path, ROWS)
    script = [f"--folder={WORKLOAD}", WORKLOAD / "first_result.py", tmp_path, "1", *answers]
    with by_hand(1, None, gpu="none") as cluster:
        lines = execute(*cluster.command(*map(str, script))).stdout.splitlines()
    found = {name: digest for name, _, digest in map(json.loads, lines)}
    for name, answer in answers.items():
        np.testing.assert_allclose(found[name], answer, rtol=1e-6)


@pytest.mark.long
def test_it_reports_times_and_memory(tmp_path):
    said = execute(
        sys.executable, "-m", "benchmarks.overheads", tmp_path, f"--rows={ROWS}", "--rounds=1", cwd=ROOT
    )
    assert all(each in said.stdout for each in ("first result when idle", "host memory with 2 running"))


@pytest.mark.long
def test_training_reports_each_way_that_needs_no_gpu():
    downloads.require(downloads.TRAINING)
    sizes = [f"--rows={ROWS}", "--trees=20", "--rounds=20", "--repeats=1"]
    command = [sys.executable, "-m", "benchmarks.training", *sizes]
    said = execute(*command, cwd=ROOT, env={"PYTHONPATH": str(downloads.TRAINING)}).stdout
    fits = [json.loads(line) for line in said.splitlines() if line.startswith("{")]
    assert [each["way"] for each in fits if each["accuracy"] > 0.8] == [
        "XGBoost",
        "xgboost.dask",
        "scikit-learn",
    ]
    assert "xgboost.dask / XGBoost, 20 trees" in said
