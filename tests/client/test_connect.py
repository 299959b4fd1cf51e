import json
import ssl
import sys
import time
from datetime import UTC, datetime, timedelta

import dask
import distributed
import pytest

import daskup
from daskup.backends.ports import accepts
from daskup.client.versions import check_versions
from daskup.infra import certificates
from tests.testbeds import downloads
from tests.testbeds.commands import ROOT, eventually, execute

CLUSTER = {"python": "3.12.3", "dask": "2026.7.1", "pandas": "3.0.6", "cudf-cu13": "26.10.2", "rmm": "26.10"}


def test_it_gives_a_real_client_with_the_stacks_config_while_open(outputs_file):
    with daskup.connect(outputs=outputs_file, name="notebook") as client:
        assert isinstance(client, distributed.Client)
        assert client.submit(sum, [1, 2]).result() == 3
        assert dask.config.get("dataframe.shuffle.method") == "tasks"
    assert dask.config.get("dataframe.shuffle.method") is None


def test_the_users_own_config_wins(cluster):
    with dask.config.set({"dataframe.shuffle.method": "disk"}), daskup.connect(outputs=cluster.outputs):
        assert dask.config.get("dataframe.shuffle.method") == "disk"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_connection_alone_will_do_with_no_pulumi(cluster, tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("PATH", "")
    (tmp_path / "out.json").write_text(json.dumps(cluster.outputs["connection"]), encoding)
    with daskup.connect(outputs=str(tmp_path / "out.json")) as client:
        assert len(client.nthreads()) == 2


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"connection": "[secret]"}', "saved without its secrets"),
        ("[secret]\n", "is not JSON.*--show-secrets"),
        ('{"connection": {"version": 1, "expected": {"versions": "@{dask=1}"}}}', "expected.versions"),
        pytest.param(" " * 11_000_000, "is over 10 MB", id="huge"),
        ("Current stack outputs (3):", "is not JSON"),
        ('{"bucket": "x"}', "holds no `connection` output"),
        ('{"version": 2}', "Upgrade daskup"),
        ('{"version": 1, "credentials": {"key": "hunter2"}}', "credentials.authority"),
    ],
)
def test_bad_outputs_are_explained(tmp_path, content, words):
    (tmp_path / "out.json").write_text(content)
    with pytest.raises(daskup.UsageError, match=words) as raised:
        daskup.connect(outputs=tmp_path / "out.json")
    assert "hunter2" not in str(raised.value)


def test_another_stacks_certificates_are_named(cluster, make_cluster):
    stranger = make_cluster(0).outputs["connection"] | {"address": cluster.connection.address}
    with pytest.raises(daskup.ClusterError, match="is not the one these outputs were made for"):
        daskup.connect(outputs=stranger)


@pytest.mark.parametrize("pause", [0, 1], ids=["at once", "when the scheduler has hung up"])
def test_a_client_certificate_from_another_stack_is_named(cluster, make_cluster, monkeypatch, pause):
    send = ssl.SSLSocket.sendall
    monkeypatch.setattr(ssl.SSLSocket, "sendall", lambda *arguments: time.sleep(pause) or send(*arguments))
    record, theirs = cluster.outputs["connection"], make_cluster(0).outputs["connection"]["credentials"]
    record["credentials"] = theirs | {"authority": record["credentials"]["authority"]}
    with pytest.raises(daskup.ClusterError, match="refused the certificate in these outputs"):
        daskup.connect(outputs=record)


@pytest.mark.parametrize(("days_ago", "words"), [(800, "has expired. Renew it with"), (-5, "not valid yet")])
def test_certificates_out_of_their_time_are_named(make_cluster, days_ago, words):
    cluster = make_cluster(0)
    cluster.tls = certificates.issue(datetime.now(UTC) - timedelta(days=days_ago))
    cluster.node("head", 0).start()
    eventually(lambda: accepts("127.0.0.1", cluster.endpoints.scheduler_port, timeout=1))
    with pytest.raises(daskup.ClusterError, match=words):
        daskup.connect(outputs=cluster.outputs)


@pytest.mark.long
def test_another_python_is_refused_before_any_pickle_but_can_run_and_smoke(cluster, outputs_file, tmp_path):
    downloads.require(downloads.OTHER_PYTHON)
    other = {"env": {"PYTHONPATH": ROOT}, "cwd": tmp_path}
    log = cluster.nodes[0].folder.log("scheduler")
    clients_so_far = log.read_text().count("Receive client connection")
    program = f"import daskup; daskup.connect(outputs={str(outputs_file)!r})"
    refusal = execute(downloads.OTHER_PYTHON, "-c", program, expect=1, **other).stderr
    assert f"python3.{sys.version_info.minor} -m venv" in refusal
    assert f"dask=={dask.__version__}" in refusal
    assert log.read_text().count("Receive client connection") == clients_so_far

    execute(downloads.OTHER_PYTHON, "-c", "import pandas", expect=1, **other)
    command = (downloads.OTHER_PYTHON, "-m", "daskup")
    assert json.loads(execute(*command, "smoke", "--json", "--outputs", outputs_file, **other).stdout)["ok"]
    printed = execute(*command, "run", "--outputs", outputs_file, ROOT / "examples/groupby.py", **other)
    assert printed.stdout.startswith("pandas, 1,000,000 rows")


@pytest.mark.parametrize(
    ("here", "line"),
    [
        ({"dask": "2026.11.0"}, "pip install dask==2026.7.1\n"),
        ({"pandas": "2.3.0", "cudf-cu12": "26.8.0"}, "pip install pandas==3.0.6 cudf-cu12==26.10.2\n"),
    ],
)
def test_a_mismatch_comes_with_its_install_line(here, line):
    with pytest.raises(daskup.VersionMismatchError) as raised:
        check_versions({"python": "3.12.9", **here}, CLUSTER)
    assert line in str(raised.value)


def test_a_small_difference_warns_and_a_python_patch_does_not(recwarn):
    check_versions({"python": "3.12.9", "dask": "2026.7.1", "toolz": "1.0"}, CLUSTER)
    assert not recwarn
    with pytest.warns(UserWarning, match=r"pip install pandas==3\.0\.6"):
        check_versions({"python": "3.12.9", "pandas": "3.0.1"}, CLUSTER)
