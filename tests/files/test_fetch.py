"""What a fetch leaves at home, for jobs that ran in a folder of their own."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from daskup.client.transfer import BATCH_BYTES
from daskup.errors import ClusterError, UsageError
from daskup.node.files.job_folder import SCRIPT, JobRecord
from tests.testbeds.files import Head, snapshot, texts, write

on_a_running_head = pytest.mark.parametrize("head", ["running"], indirect=True)


@pytest.fixture(params=["running", "stopped"])
def head(tmp_path, request):
    return Head(tmp_path / "spool", is_stopped=request.param == "stopped")


def parts(count, text, folder="out/"):
    return {f"{folder}part.{number}": text for number in range(count)}


def aside(fetched):
    return {str(name): place.read_text() for name, place in fetched.set_aside.items()}


@pytest.mark.parametrize("ignore_file", [".gitignore", ".daskupignore", "neither"])
@pytest.mark.parametrize("folder", [".", None])
def test_a_second_run_replaces_the_first_and_never_sees_it(here, head, ignore_file, folder):
    write(here, {ignore_file: "out/"})
    head.run(parts(4, "first") | {"out/year=1/a": "first"}, folder, ["out"]).fetch("out")
    second = head.start(folder, ["out"])
    assert texts(second.folder.files / "out") == {}
    fetched = second.write(parts(2, "second")).end().fetch("out")
    assert aside(fetched) == dict.fromkeys(["out/part.2", "out/part.3", "out/year=1/a"], "first")
    assert set(snapshot("out")) == {"part.0", "part.1"}
    assert texts("out") == parts(2, "second", "")


@pytest.mark.parametrize("path", ["out", ".", "out/part.*", "**/part.*", "o*"])
@pytest.mark.parametrize("into", [".", "../elsewhere"])
def test_results_that_went_along_with_a_detached_job_do_not_come_back_as_its_own(head, path, into):
    head.run(parts(4, "first"), ".").fetch(path)
    second = head.start(".")
    assert texts(second.folder.files / "out") == parts(4, "first", "")
    second.write({"out/part.9": "second"}).end().fetch(path, into=into)
    assert texts(f"{into}/out") == {"part.9": "second"}


def test_one_jobs_result_is_the_next_ones_input(here, head):
    head.run({"features/a": "1", "a.csv": "1", "count": "1"}, ".").fetch(".")
    second = head.start(".", [".", "count"])
    assert texts(second.folder.files) == texts(here)
    assert second.write({"model/b": "2", "b.csv": "2"}).end().fetch(".").set_aside == {}
    assert set(texts(here)) == {"job.py", "features/a", "a.csv", "count", "model/b", "b.csv"}


def test_an_ignored_result_stays_at_home_until_it_is_asked_for_or_edited(here, head):
    write(here, {".gitignore": "data/", "data/in": "0"})
    head.run({"data/out/a": "1", "data/out/b": "1"}, ".").fetch("data/out")
    write(here, {"data/out/b": "edited", ".daskupignore": "!data/"})
    assert head.start(".", ["data/out"]).sent.held_back == {"data/out": "results"}
    write(here, {".daskupignore": ""})
    job = head.start(".")
    assert job.sent.held_back == {"data/out": "results"}
    assert texts(job.folder.files / "data") == {"in": "0", "out/b": "edited"}
    write(here, {".daskupignore": "!/data/out"})
    assert head.run({"data/out/c": "2"}, ".", ["data/out"]).fetch("data/out").set_aside == {}
    assert texts("data/out") == {"a": "1", "b": "edited", "c": "2"}


def test_the_users_files_are_set_aside_and_the_fetch_says_where(here, head, caplog):
    head.run(parts(4, "first"), ".").fetch("out")
    mine = {"report.md": "mine", "out/notes": "mine", "out/part.0": "edit", "out/part.3": "edit"}
    write(here, mine | {"same": "equal", "out/.gitkeep": "", "was-file": "mine"})
    write(here, {"was-folder/a": "mine"})
    results = parts(2, "second") | {"report.md": "job", "same": "equal", "was-file/a": "", "was-folder": ""}
    fetched = head.run(results).fetch("out", "report.md", "same", "was-*")
    assert (fetched.set_aside.pop(Path("was-folder")) / "a").read_text() == "mine"
    assert aside(fetched) == mine | {"was-file": "mine", "out/part.2": "first"}
    assert texts(here) == results | {"job.py": "", "out/.gitkeep": ""}
    assert f"in {fetched.set_aside[Path('report.md')].parent}." in caplog.text
    assert "set-aside" not in str(head.start(".").sent.entries)

    write(here, {"report.md": "mine again"})
    assert aside(head.jobs[1].fetch("report.md")) == {"report.md": "mine again"}
    assert aside(fetched)["report.md"] == "mine"


def test_a_dot_or_a_wildcard_leaves_the_users_files_but_no_part_of_the_run_before(here, head):
    write(here, {"mine.csv": "mine", "src/lib.py": "mine"})
    head.run(parts(3, "first", "") | {"src/made": "first"}).fetch(".")
    fetched = head.run(parts(2, "second", "") | {"b.csv": "second"}).fetch("part.*", "*.csv")
    assert aside(fetched) == {"part.2": "first"}
    assert {"mine.csv", "src/lib.py", "src/made", "b.csv"} < set(texts(here))


def test_what_was_only_sent_along_never_undoes_later_edits(here, head):
    write(here, {"data/in": "sent", "data/deleted": "sent", "raw": "sent"})
    Path("data/link").symlink_to("../raw")
    job = head.run({"data/new": "job"}, ".")
    write(here, {"data/in": "edited", "later.py": "mine"})
    Path("data/deleted").unlink()
    assert [job.fetch(path).set_aside for path in ("data/in", "data", ".")] == [{}, {}, {}]
    assert texts("data") == {"in": "edited", "deleted": "sent", "new": "job", "link": "sent"}
    assert Path("data/link").is_symlink()
    assert Path("later.py").exists()


def test_with_no_path_it_takes_what_the_job_wrote(here, head):
    write(here, {"same": "sent", "changed": "sent", "tool": "sent", "src/a": "sent"})
    job = head.start(".").write({"changed": "jobs", "out/a": "", "__pycache__/a.pyc": ""})
    (job.folder.files / "tool").chmod(0o700)
    (job.folder.files / "empty").mkdir()
    assert job.end().fetch(into=job.id) == [Path(job.id, name) for name in ("changed", "out/a", "tool")]
    assert set(snapshot(job.id)) == {"changed", "empty", "out", "out/a", "tool"}
    assert head.run({}).fetch(into="nothing") == []
    assert not Path("nothing").exists()


def test_a_wrong_name_and_another_jobs_file_are_errors_after_the_rest_is_fetched(head):
    head.run({"old.txt": "first", "out/a": "first"}, ".").fetch("old.txt", "out")
    with pytest.raises(ClusterError, match=r"no file typo, and did not write old.txt, out: .* The rest was"):
        head.run({"new": "second"}, ".").fetch("typo", "old.txt", "out", "new")
    assert texts(".") == {"job.py": "", "old.txt": "first", "out/a": "first", "new": "second"}


def test_a_job_that_wrote_nothing_deletes_no_earlier_result(head):
    head.run({"out/a": "first"}, ".", ["out"]).fetch("out")
    assert aside(head.run({}, ".", ["out"]).fetch("out")) == {"out/a": "first"}


@pytest.mark.parametrize("name", ["data/table.csv", "data/other.csv"])
def test_a_file_that_a_job_wrote_again_unchanged_stays_the_users(here, head, name):
    write(here, {"data/table.csv": "mine"})
    for _ in range(2):
        assert head.run({"data/table.csv": "mine"}, ".", ["data"]).fetch("data").set_aside == {}
    assert aside(head.run({name: "job"}, ".", ["data"]).fetch("data")) == {"data/table.csv": "mine"}


@pytest.mark.parametrize("fetch", [["out"], []])
@pytest.mark.parametrize("into", [".", "../elsewhere"])
@pytest.mark.parametrize("is_pruned", [False, True])
def test_parts_that_no_fetch_brought_do_not_mix_with_the_jobs(here, head, caplog, fetch, into, is_pruned):
    old = parts(4, "first") | {"out/land=de/5f1c9a0e7b3d4e21a6c8f0b2d4e6a8c0-0.pq": "first"}
    new = parts(2, "second") | {"out/land=fr/abcdef0123456789abcdef0123456789-0.pq": "second"}
    write(here, old | {"out/settings.yaml": "mine"})
    job = head.run(new, ".", fetch)
    assert (job.folder.files / "out/settings.yaml").exists()
    if is_pruned:
        job.folder.remove_copies()
    fetched = job.fetch("out", into=into)
    found = {f"out/{name}": text for name, text in texts(f"{into}/out").items()}
    assert found == new | ({} if is_pruned and into != "." else {"out/settings.yaml": "mine"})
    assert not Path(into, "out/land=de").exists()
    assert aside(fetched) == (old if into == "." else {})
    assert is_pruned or "did not write out/settings.yaml, which" in caplog.text


@pytest.mark.parametrize("is_pruned", [False, True])
def test_parts_that_daskupignore_asks_for_can_be_added_to(here, head, is_pruned):
    write(here, parts(2, "first") | {".daskupignore": "!/out"})
    job = head.run({"out/part.2": "second"}, ".", ["out"])
    if is_pruned:
        job.folder.remove_copies()
    assert job.fetch("out").set_aside == {}
    assert texts("out") == parts(2, "first", "") | {"part.2": "second"}


@pytest.mark.parametrize("ignored", ["", "runs/"])
@pytest.mark.parametrize("fetch", [["out"], []])
def test_results_are_known_behind_a_link_inside_the_folder(here, head, ignored, fetch):
    write(here, {".gitignore": ignored})
    Path("runs/now").mkdir(parents=True)
    Path("out").symlink_to("runs/now")
    head.run({"out/a": "first"}, ".", fetch).fetch("out")
    head.run({"out/b": "second"}, ".", fetch).fetch("out")
    assert texts("runs/now") == {"b": "second"}


@pytest.mark.parametrize("ended_at", [None, 2])
def test_a_job_that_never_began_has_nothing_to_fetch(here, head, ended_at):
    write(here, {"out/a": "mine"})
    job = head.start(".")
    job.folder.write_record(replace(job.folder.read_record(), has_begun=False, ended_at=ended_at))
    with pytest.raises((ValueError, ClusterError), match=r"has not begun|never began"):
        job.fetch("out")


def test_a_link_to_a_file_that_is_not_fetched_comes_as_that_file(head):
    job = head.run({"checkpoints/5": "weights", "out/a": "a"})
    (job.folder.files / "out/best").symlink_to("../checkpoints/5")
    (job.folder.files / "out/b").symlink_to(job.folder.files / "out/a")
    job.fetch("out")
    assert snapshot("out") == {"a": (b"a", False), "b": Path("a"), "best": (b"weights", False)}


def test_a_folder_that_is_a_link_at_home_is_filled_and_stays_a_link(here, head):
    (here.parent / "scratch").mkdir()
    Path("out").symlink_to("../scratch")
    for count in (4, 2):
        head.run(parts(count, "x"), ".", ["out"]).fetch("out")
    assert texts("../scratch") == parts(2, "x", "")


@on_a_running_head
def test_fetches_at_once_do_not_disturb_each_other(head):
    big = {letter: letter * (BATCH_BYTES + 1) for letter in "ab"}
    jobs = {"a": head.run({"a": big["a"]} | parts(40, "a")), "b": head.run({"b": big["b"]} | parts(20, "b"))}
    in_step = threading.Barrier(2)
    for job in jobs.values():
        job.before_call = lambda _: in_step.wait(30)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda name: jobs[name].fetch(name, "out"), jobs))
    assert texts(".") in [{"job.py": ""} | big | each for each in (parts(40, "a"), parts(20, "b"))]


@on_a_running_head
def test_a_fetch_that_breaks_off_changes_nothing_and_the_next_tidies_up(here, head):
    head.run(parts(4, "first")).fetch("out")
    before = snapshot(here)
    write(here, {".daskup-fetch-killed/lock": "", ".daskup-fetch-killed/files/big": ""})
    job = head.run({"out/a": "x", "out/big": "x" * 2 * BATCH_BYTES})

    def interrupt(_):
        if len(job.calls) == 4:
            raise KeyboardInterrupt

    job.before_call = interrupt
    with pytest.raises(KeyboardInterrupt):
        job.fetch("out")
    assert snapshot(here) == before
    with pytest.raises(UsageError, match=r"Cannot fetch into job\.py"):
        head.jobs[0].fetch("out", into="job.py")


@on_a_running_head
def test_a_running_jobs_files_come_whole_while_it_changes_them(head):
    size = BATCH_BYTES + 1
    job = head.start().write({"out/log": "1", "out/model": "a" * size, "out/temporary": "x"})

    def go_on(handler):
        with (job.folder.files / "out/log").open("a") as log:
            log.write("1")
        if len(job.calls) == 4:  # Between the two pieces of the model.
            job.write({"new": "b" * size})
            (job.folder.files / "new").replace(job.folder.files / "out/model")
            (job.folder.files / "out/temporary").unlink()

    job.before_call = go_on
    job.fetch("out")
    assert {name: set(text) for name, text in texts("out").items()} == {"log": {"1"}, "model": {"b"}}

    job.before_call = lambda _: job.write({"out/model": "c" * (100 - len(job.calls))})
    with pytest.raises(ClusterError, match="keeps changing out/model, so nothing was fetched"):
        job.fetch("out")


def test_inputs_whose_copies_the_head_has_removed_stay_at_home(here, head, caplog):
    write(here, {"data/in": "sent"})
    job = head.run({"data/new": "job"}, ".")
    job.folder.remove_copies()
    assert job.fetch("data").set_aside == {}
    assert texts("data") == {"in": "sent", "new": "job"}
    job.fetch("data", into="../elsewhere")
    assert "no longer has data/in" in caplog.text


def test_with_no_home_to_write_to_nothing_is_deleted(head, monkeypatch):
    monkeypatch.setenv("DASKUP_HOME", "/dev/null/home")
    head.run(parts(2, "first")).fetch("out")
    assert aside(head.run(parts(1, "second")).fetch("out")) == parts(2, "first")


def test_results_that_release_0_1_stored_are_fetched(head):
    job = head.job()
    write(job.folder.files, {"src/job.py": "sent", "out/a": "result"})
    facts = (job.folder.files / "src/job.py").stat()
    write(job.folder.path, {"sent.json": json.dumps({"src/job.py": [facts.st_size, facts.st_mtime_ns]})})
    job.folder.write_record(JobRecord(job.id, SCRIPT, "src/job.py", [], None, 1, 2, 0))
    job.fetch(into="back")
    assert snapshot("back") == {"out": "folder", "out/a": (b"result", False)}
