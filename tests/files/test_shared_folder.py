"""Fetching for jobs that were sent no folder, and ran in their caller's own."""

from pathlib import Path

import pytest

from daskup.errors import ClusterError
from tests.testbeds.files import Head, texts, write

PLACES = pytest.mark.parametrize("into", [".", "../elsewhere"])


@PLACES
def test_old_parts_are_not_the_new_jobs(here, head, into):
    write(here, {"out/notes": "mine"})
    head.run({f"out/{n}": "first" for n in range(4)}, cwd=here, source="df.to_parquet('out')")
    fetched = head.run({f"out/{n}": "second" for n in range(2)}, cwd=here).fetch("out", into=into)
    assert texts(f"{into}/out") == {"0": "second", "1": "second", "notes": "mine"}
    assert [place.read_text() for place in fetched.set_aside.values()] == ["first"] * (2 * (into == "."))


def test_old_parts_are_known_after_the_stack_was_destroyed(here, head, tmp_path):
    Head(tmp_path / "destroyed").run({"out/a/0": "first"}, cwd=here).fetch("out")
    head.job()  # Ids never repeat.
    head.run({"out/1": "second"}, cwd=here).fetch("out")
    assert list(Path("out").iterdir()) == [Path("out/1")]


@PLACES
@pytest.mark.parametrize("overlap", [False, True])
def test_a_file_that_another_job_wrote_again_is_an_error(here, head, into, overlap):
    first = head.start(cwd=here, fetch=["result.txt"]).write({"result.txt": "first"})
    if not overlap:
        first.end()
    second = head.run({"result.txt": "second"}, cwd=here, source="open('result.txt', 'w')")
    if overlap:
        first.end()
    with pytest.raises(ClusterError, match=r"another job or a later edit may have changed result\.txt"):
        first.fetch("result.txt", into=into)
    assert not Path("../elsewhere").exists()
    if not overlap:
        assert [path.read_text() for path in second.fetch("result.txt", into=into)] == ["second"]


@PLACES
def test_a_file_that_only_an_earlier_job_wrote_is_an_error(here, head, into):
    head.run({"result.txt": "first"}, cwd=here, fetch=["result.txt"])
    with pytest.raises(ClusterError, match=r"did not write result\.txt: an earlier job did"):
        head.run({}, cwd=here).fetch("result.txt", into=into)
    assert texts("..").keys() & {"project/result.txt", "elsewhere/result.txt"} == {"project/result.txt"}


def test_jobs_at_once_each_get_the_file_that_they_named(here, head):
    first = head.start(cwd=here, fetch=["a.txt"])
    second = head.start(cwd=here, source="open('b.txt', 'w')")
    first.write({"a.txt": "", "unnamed": ""})
    second.write({"b.txt": ""}).end()
    assert (first.end().fetch("a.txt"), second.fetch("b.txt")) == ([Path("a.txt")], [Path("b.txt")])
    for job, name in [(first, "b.txt"), (second, "a.txt"), (first, "unnamed")]:
        with pytest.raises(ClusterError, match="another job"):
            job.fetch(name)


def test_the_users_work_beside_the_jobs_is_never_moved(here, head):
    first = head.start(cwd=here, fetch=["."]).write({"result": "first", "src/made": "first"})
    write(here, {"src/lib.py": "edited while it ran"})
    first.write({}).end()
    write(here, {"notes": "written after it"})
    first.fetch(".")
    assert head.run({"result": "second", "src/made": "second"}, cwd=here).fetch(".").set_aside == {}
    assert Path("src/lib.py").exists()


def test_nothing_is_moved_from_under_a_running_job(here, head):
    head.run({"out/old": "first"}, cwd=here).fetch("out")
    assert head.start(cwd=here).write({"out/new": "second"}).fetch("out") == [Path("out/new")]
    assert Path("out/old").exists()


@PLACES
def test_old_parts_are_not_the_new_jobs_when_a_module_names_them(here, head, into):
    write(here, {"out/7.csv": "plain Python"})
    head.run({f"out/{name}.csv": "first" for name in "abc"}, cwd=here, source="import etl")
    head.run({"out/a.csv": "second", "out/0.csv": "second"}, cwd=here).fetch("out", into=into)
    assert texts(f"{into}/out") == {"a.csv": "second", "0.csv": "second"}


@PLACES
@pytest.mark.parametrize("path", ["result.txt", "*.txt"])
def test_a_file_that_changed_during_another_job_is_never_this_ones(here, head, into, path):
    head.run({"result.txt": "first"}, cwd=here, source="import etl")
    with pytest.raises(ClusterError, match="did not write"):
        head.run({}, cwd=here).fetch(path, into=into)
    assert not Path("../elsewhere/result.txt").exists()


def test_a_job_names_a_folder_only_by_its_whole_name_in_quotes(here, head, caplog):
    head.run({"out/notes.md": "mine"}, cwd=here, source="out = sys.stdout; print('layout', 'out.log')")
    assert head.run({"out/0.csv": "job"}, cwd=here).fetch("out").set_aside == {}
    assert "did not write out/notes.md" in caplog.text


def test_a_file_that_was_saved_during_a_job_is_never_deleted(here, head):
    head.run({"out/notes.md": "mine", "out/a": "mine"}, cwd=here, fetch=["out"]).fetch("out")
    fetched = head.run({"out/a": "job"}, ".", ["out"]).fetch("out")
    assert [place.read_text() for place in fetched.set_aside.values()] == ["mine", "mine"]


def test_wildcards_do_not_reach_what_was_set_aside(here, head):
    job = head.run({"out/a.csv": "job", ".daskup-set-aside/old/out/b.csv": "old"}, cwd=here)
    assert job.fetch("**/*.csv", into="../elsewhere") == [Path("../elsewhere/out/a.csv")]
