"""Each test breaks, on a live cluster, the thing that one check checks."""

import json
import sys
import time
from xml.etree import ElementTree

import pytest

import daskup
from daskup.client.scaling import scale_cluster
from daskup.smoke import reports
from daskup.smoke.checks import run_smoke
from daskup.smoke.results import Check, Report
from tests.testbeds.commands import DASKUP, ROOT, execute

# Wraps a pandas method on a worker, so that its result is spoilt until `undo` is called.
SABOTAGE = """
import functools, pandas as pd
owner, name = {owner}, {name!r}
real = getattr(owner, name)
@functools.wraps(real)
def spoilt(*args, **kwargs):
    result = real(*args, **kwargs)
    return {spoil}
setattr(owner, name, spoilt)
pd.undo = lambda: setattr(owner, name, real)
"""


def failures(connection, timeout=120):
    report = run_smoke(connection, timeout)
    failed = {check.name: check.detail for check in report.checks if check.status == "fail"}
    assert report.ok is not bool(failed)
    return failed


def expecting(cluster, **changes):
    connection = cluster.connection
    return connection.model_copy(update={"expected": connection.expected.model_copy(update=changes)})


def test_a_sound_cluster_passes_in_every_format(outputs_file, tmp_path):
    junit = tmp_path / "reports" / "smoke.xml"
    report = json.loads(
        execute(*DASKUP, "smoke", "--outputs", outputs_file, "--json", "--junit", junit).stdout
    )
    assert (list(report), report["ok"], report["engine"]) == (["ok", "engine", "checks"], True, "pandas")
    assert {tuple(check) for check in report["checks"]} == {("name", "status", "detail", "seconds")}
    not_passed = {check["name"]: check["status"] for check in report["checks"] if check["status"] != "pass"}
    assert not_passed == dict.fromkeys(
        ("gpus", "allocator", "spilling", "polars", "xgboost", "cuml", "bucket"), "skip"
    )

    suite = ElementTree.parse(junit).find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), len(suite.findall("*/skipped"))) == ("18", "0", 7)
    table = execute(sys.executable, "-m", "smoke", "--outputs", outputs_file, cwd=ROOT).output
    assert not execute(*DASKUP, "smoke", "--outputs", outputs_file, env={"FORCE_COLOR": 1}).stderr
    assert table.endswith("CPU cluster, with pandas; no GPU was tested: 11 passed, 7 skipped.\n")
    assert "\x1b" not in table


@pytest.mark.parametrize(
    ("owner", "name", "spoil", "check", "words"),
    [
        ("pd.Series", "__mul__", "result + (args[0] is args[1])", "every-worker", "squares on head.cpu-0 is"),
        ("pd.Series", "__ge__", "result | True", "timeseries-mean", "should be 81599.75"),
        ("pd.core.groupby.SeriesGroupBy", "count", "result + 1", "groupby", "mean, sum and count of group"),
        ("pd.DataFrame", "merge", "result.iloc[1:]", "join", "the number of joined rows"),
        ("pd", "read_parquet", "result.fillna({'label': ''})", "parquet", "label came back changed"),
    ],
)
def test_a_wrong_answer_fails_its_job_alone(cluster, owner, name, spoil, check, words):
    with daskup.connect(outputs=cluster.outputs) as client:
        first = [
            address for address, info in client.scheduler_info()["workers"].items() if "-0" in info["name"]
        ]
        workers = first if check == "every-worker" else None
        client.run(exec, SABOTAGE.format(owner=owner, name=name, spoil=spoil), {}, workers=workers)
        try:
            failed = failures(cluster.connection)
        finally:
            client.run(exec, "import pandas; pandas.undo()", {}, workers=workers)
    assert list(failed) == [check]
    assert words in failed[check]


def test_a_missing_worker_fails_the_count_and_the_transfer(make_cluster):
    cluster = make_cluster(1)
    cluster.node("head", 1).start().wait_ready()
    assert failures(cluster.connection) == {}
    assert failures(expecting(cluster, workers=2)) == {
        "workers": "1 of 2 workers joined: head.cpu",
        "transfer": "the join moved only 0 bytes between workers",
    }


def test_with_no_worker_at_all_it_fails_at_once_with_the_counts(make_cluster):
    cluster = make_cluster(0)
    cluster.node("head", 0).start().wait_ready()
    failed = failures(expecting(cluster, workers=2))
    assert failed["workers"] == "0 of 2 workers joined"
    assert "there is no worker" in failed["every-worker"]


def test_a_scheduler_that_lets_anyone_in_fails(make_cluster):
    unlock = "import ssl; dask_scheduler.listeners[0].server_args['ssl_options'].verify_mode = ssl.CERT_NONE"
    cluster = make_cluster(0)
    cluster.node("head", 0).start().wait_ready()
    with daskup.connect(outputs=cluster.outputs) as client:
        client.run_on_scheduler(lambda dask_scheduler: exec(unlock, {"dask_scheduler": dask_scheduler}))
    assert list(failures(cluster.connection)) == ["authentication"]


def test_a_worker_with_other_versions_fails_and_gets_no_pickle(make_cluster, tmp_path):
    (tmp_path / "pyarrow-1.2.dist-info").mkdir()
    (tmp_path / "pyarrow-1.2.dist-info/METADATA").write_text("Name: pyarrow\nVersion: 1.2\n")
    cluster = make_cluster(1)
    cluster.node("odd", 1, env={"PYTHONPATH": tmp_path}).start()
    cluster.node("head", 0).start().wait_ready()
    failed = failures(cluster.connection)
    assert "outputs but 1.2 on odd.cpu" in failed["versions"]
    assert failed["join"] == "not run, because the versions check failed"


def test_versions_are_held_against_the_stacks(cluster):
    release = cluster.connection.expected.versions["dask"].rpartition(".")[0]
    assert "versions" not in failures(expecting(cluster, versions={"dask": release}, workers=0))
    assert (
        "2020.1 on the stack's outputs"
        in failures(expecting(cluster, versions={"dask": "2020.1"}))["versions"]
    )


def test_a_stopped_cluster_fails_with_the_reason(make_cluster, tmp_path):
    cluster = make_cluster(0, idleTimeout="1s")
    cluster.node("head", 0).start().wait_exit()
    (tmp_path / "out.json").write_text(json.dumps(cluster.outputs))
    done = execute(
        *DASKUP, "smoke", "--outputs", "out.json", "--json", "--junit", "x.xml", cwd=tmp_path, expect=1
    )
    scheduler = json.loads(done.stdout)["checks"][0]
    assert (scheduler["name"], scheduler["status"]) == ("scheduler", "fail")
    assert "because it was idle for 1s" in ElementTree.parse(tmp_path / "x.xml").find(".//failure").get(
        "message"
    )


def test_busy_workers_fail_by_the_deadline(make_cluster):
    cluster = make_cluster(1, workerOptions={"nthreads": 1})
    cluster.node("head", 1).start().wait_ready()
    with daskup.connect(outputs=cluster.outputs) as client:
        hog = client.submit(time.sleep, 600)
        assert failures(cluster.connection, timeout=3)["every-worker"].startswith("no answer in 3 s")
        assert hog.status == "pending"
    assert not cluster.call("status")["scripts"]


def test_any_detail_makes_valid_xml():
    report = Report("cudf", [Check("join", "fail", '<&"\x1b[31m\0]]>', 1)])
    failure = ElementTree.fromstring(reports.as_junit(report)).find(".//failure")
    assert failure.get("message") == '<&"\ufffd[31m\ufffd]]>'


@pytest.mark.long
def test_a_cluster_that_was_scaled_down_by_hand_passes(make_cluster):
    cluster = make_cluster(2)
    other = cluster.node("other", 1).start()
    cluster.node("head", 1).start().wait_ready()
    assert scale_cluster(cluster.connection, 1, print) == "The cluster has 1 worker."
    assert other.wait_exit()[1].cause == "retired"
    assert failures(cluster.connection) == {}
