"""A job's folder and output on a cluster of several nodes. Node a cannot see the head's disk, and b can."""

import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import daskup
from daskup.node.files.job_folder import JobFolder
from daskup.node.files.merge import FolderMerge
from tests.testbeds import downloads
from tests.testbeds.nodes import Cluster

pytestmark = pytest.mark.e2e

BEGINNING = """
import os, pathlib, shutil, dask, dask.dataframe as dd
from distributed import Client, get_worker, wait
import helper

client = Client()
def on(node, function, *arguments):
    return client.submit(function, *arguments, workers=[f"{node}.cpu"], pure=False)
"""
WRITES = """
print(on("a", helper.read, "data/in.txt").result(), on("b", helper.read, "data/link").result())
print(len(set(client.run(os.getcwd).values())))
pathlib.Path("out").mkdir()
pathlib.Path("data/in.txt").write_text("edited")
wait([on(node, helper.write, f"out/{node}.txt", node) for node in ("a", "b", "head")])
print(sorted(os.listdir("out")), on("a", helper.read, "data/in.txt").result())
sizes = [on(node, os.path.getsize, "large.bin").result() for node in "ab"]
print(on("a", helper.read, "out/b.txt").result(), *sizes)
wait([on(node, helper.write, "out/same.txt", "same") for node in ("a", "b")])
on("a", os.remove, "data/link").result()
for rows in (90, 60):
    dd.from_dict({"x": range(rows)}, npartitions=rows // 10).to_parquet("table", overwrite=True)
    print(len(dd.read_parquet("table").compute()), os.path.lexists("data/link"))
here = pathlib.Path(__file__).parent
wait([on(node, helper.write, here / f"out/absolute-{node}", "") for node in "ab"])
print(*(on(node, lambda: len(list(pathlib.Path("out").glob("absolute-*")))).result() for node in "ab"))
pathlib.Path("data/in.txt").write_text("for run")
print(set(client.run(helper.read, "data/in.txt").values()))
on("a", lambda: os.remove("data/in.txt") or helper.write("data/in.txt", "by a")).result()
print(helper.read("data/in.txt"))
on("b", lambda: print("from b")).result()
client.run(lambda dask_worker: helper.write(f"out/last-{dask_worker.name}", ""))
"""
CLASHES = """
on("head", helper.write, "first", "head").result(), on("a", helper.write, "first", "a").result()
on("a", helper.write, "second", "a").result(), on("head", helper.write, "temporary", "head").result()
os.replace("temporary", "second")
wait([on(node, helper.write, "third", node) for node in "ab"])
"""
HELPER = """
import pathlib

def read(name):
    return pathlib.Path(name).read_text()

def write(name, text):
    pathlib.Path(name).write_text(text)
"""


@pytest.fixture(scope="module")
def three_nodes(tmp_path_factory):
    if subprocess.call(["sh", "-c", "unshare --mount true"]):
        downloads.unavailable("these tests need a mount namespace")
    with closing(Cluster(tmp_path_factory.mktemp("nodes"), 3)) as cluster:
        a, b, head = (cluster.node(name, 1) for name in ("a", "b", "head"))
        for node in (a.start(hiding=head.folder.path), b.start(), head.start()):
            node.wait_ready()
        yield cluster


@pytest.fixture
def run(three_nodes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("code/data").mkdir(parents=True)
    Path("code/helper.py").write_text(HELPER)

    def run_lines(lines, **options):
        Path("code/job.py").write_text(BEGINNING + lines)
        return daskup.run("code/job.py", folder="code", outputs=three_nodes.outputs, **options)

    return run_lines


def test_every_node_works_in_the_same_folder(run):
    Path("code/data/in.txt").write_text("sent")
    Path("code/data/link").symlink_to("in.txt")
    Path("code/large.bin").write_bytes(bytes(9 * 2**20))
    result = run(WRITES, fetch=["out", "table"])
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        "sent sent",
        "3",
        "['a.txt', 'b.txt', 'head.txt'] edited",
        f"b {9 * 2**20} {9 * 2**20}",
        "90 False",
        "60 False",
        "2 2",
        "{'for run'}",
        "by a",
        "from b",
    ]
    assert {each.name: each.read_text() for each in Path("out").iterdir()} == {
        **{f"{node}.txt": node for node in ("a", "b", "head", "same")},
        **{f"absolute-{node}": "" for node in "ab"},
        **{f"last-{node}.cpu": "" for node in ("a", "b", "head")},
    }
    assert len(list(Path("table").iterdir())) == 6


def test_different_files_under_one_name_fail_the_job(run):
    result = run(CLASHES)
    assert result.returncode == 1
    assert "'first' (the head and a), 'second' (a and the head), 'third' (" in result.stderr


def test_a_file_that_was_deleted_may_be_written_by_another_node(tmp_path):
    folder = JobFolder(tmp_path, "job")
    folder.files.mkdir(parents=True)
    merge = FolderMerge(folder)
    for node in ("a", "b"):
        merge.upload_to_folder(node, 0, node.encode())
        merge.add_to_folder(node, b"part", "file")
        assert (folder.files / "part").read_text() == node
        (folder.files / "part").unlink()
    (folder.files / "part").write_text("head")
    assert merge.finish() is None
