import json
import sys

import dask
import distributed
import pytest

import daskup
from daskup.client.versions import check_versions
from tests.testbeds import downloads
from tests.testbeds.commands import ROOT, execute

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
        ("[secret]\n", "saved without its secrets"),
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
