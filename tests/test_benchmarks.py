"""Keeps the speed benchmark alive, at a size that says nothing of speed."""

import json
import sys

import pytest

from benchmarks.clusters import by_hand
from benchmarks.speed.report import tables
from benchmarks.speed.runs import Memory, Result, Series, run_series
from benchmarks.speed.tables import write_tables
from tests.testbeds.commands import ROOT, execute

pytestmark = pytest.mark.e2e

ROWS = 6400


@pytest.mark.long
def test_every_query_gets_its_known_answer(tmp_path):
    options = [f"--rows={ROWS}", "--repeats=0", "--engines=daskup"]
    said = execute(sys.executable, "-m", "benchmarks.speed", tmp_path, *options, cwd=ROOT).stdout
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    assert [(len(each["seconds"]), each["error"]) for each in results] == [(1, None)] * 14
    assert "| persisted/q3 |" in said
    assert "parquet/join" in (tmp_path / "speed.svg").read_text()


def test_a_case_past_its_limit_is_a_lower_bound_and_a_wrong_answer_a_failure(tmp_path):
    answers = write_tables(tmp_path, ROWS)
    answers["q6"][0] += 0.01
    series = Series("cpu", ROWS, {"parquet/join": 0.01, "parquet/q6": 60})
    cut, wrong = run_series(series, tmp_path, answers, 1, Memory(on_gpu=False), {})
    assert wrong.error.startswith("wrong answer")
    assert {"| parquet/join | over 0.01 |", "| parquet/q6 | failed |"} <= set(tables([cut, wrong]))


def test_changed_settings_get_one_table_that_starts_with_the_defaults():
    seconds = {"no-sizing": 3, "defaults": 1}
    lines = list(tables([Result(name, ROWS, "parquet/join", [each]) for name, each in seconds.items()]))
    assert [line for line in lines if line.startswith("|  |")] == ["|  | the defaults | no sizing |"]
    assert "| parquet/join | 1, once | 3, once |" in lines


def test_agents_that_are_started_by_hand_run_a_script(tmp_path):
    (script := tmp_path / "count.py").write_text(
        "import distributed; print(distributed.Client().submit(abs, -2).result())"
    )
    with by_hand(1, None, gpu="none") as cluster:
        assert execute(*cluster.command("--shared", str(script))).stdout == "2\n"
