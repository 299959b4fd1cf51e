"""How contents travel, and what the head keeps of them."""

import io
import os
import random
import tracemalloc
from pathlib import Path

import pytest

from daskup.client.code_folder import read_folder
from daskup.client.transfer import BATCH_BYTES, send_folder
from daskup.errors import UsageError
from tests.testbeds.files import sparse, texts, write


def noise(seed, size=10**5):
    return random.Random(seed).randbytes(size)


def bytes_sent(job):
    return sum(size for handler, size in job.calls if handler == "send_contents")


def test_only_changed_contents_are_sent_again_and_a_jobs_edit_reaches_no_other(here, head):
    write(here, {"a": noise(1), "b": noise(2), "copy of b": noise(2)})
    first = head.start(".")
    assert 2 * 10**5 < bytes_sent(first) < 2.1 * 10**5
    with (first.folder.files / "b").open("r+b") as file:
        file.write(b"edited by the job")
    assert (first.folder.files / "copy of b").read_bytes() == noise(2)
    assert bytes_sent(head.start(".")) == 0

    before = Path("a").stat()
    write(here, {"a": noise(3)})
    os.utime("a", ns=(before.st_atime_ns, before.st_mtime_ns))
    third = head.start(".")
    assert 10**5 < bytes_sent(third) < 1.1 * 10**5
    assert [(third.folder.files / name).read_bytes() for name in "ab"] == [noise(3), noise(2)]


def test_the_store_is_bounded_but_keeps_what_an_unstarted_job_needs(here, head, monkeypatch):
    monkeypatch.setattr("daskup.node.files.handlers.MOST_STORED_BYTES", 3 * 10**5)
    write(here, {"a": noise("waiting")})
    waiting, abandoned = head.job(), head.job()
    send_folder(waiting, read_folder(here, "job.py"))
    write(here, {"a": noise("abandoned")})
    send_folder(abandoned, read_folder(here, "job.py"))
    os.utime(abandoned.folder.offer, (0, 0))
    for seed in range(5):
        write(here, {"a": noise(seed)})
        head.start(".")
        assert sum(path.stat().st_size for path in head.spool.glob(".contents/*")) <= 3 * 10**5
    assert not abandoned.folder.path.exists()
    assert waiting.folder.unpack()
    assert (waiting.folder.files / "a").read_bytes() == noise("waiting")


def test_a_stored_file_that_was_cut_short_is_sent_again(here, head):
    write(here, {"a": "whole"})
    head.start(".")
    next(head.spool.glob(".contents/*")).write_text("wh")
    assert texts(head.start(".").folder.files)["a"] == "whole"


def test_requests_can_be_repeated(here, head):
    write(here, {"a": noise(1, BATCH_BYTES + 1)})
    job = head.job()
    once = job.call
    job.call = lambda *args, **kwargs: once(*args, **kwargs) and once(*args, **kwargs)
    send_folder(job, read_folder(here, "job.py"))
    assert [job.folder.unpack(), job.folder.unpack()] == [True, True]
    assert (job.folder.files / "a").read_bytes() == noise(1, BATCH_BYTES + 1)


def test_a_file_that_changes_on_its_way_is_refused_and_a_growing_log_is_not(here, head):
    write(here, {"log": "one", "a": "old"})
    folder = read_folder(here, "job.py")
    write(here, {"log": "one two", "a": "new"})
    with pytest.raises(UsageError, match=r"^a changed while"):
        send_folder(head.job(), folder)
    write(here, {"a": "old"})
    assert texts(head.start(".").folder.files) == {"job.py": "", "log": "one two", "a": "old"}


def test_many_small_files_take_few_requests_each_way(here, head, monkeypatch):
    monkeypatch.setattr("daskup.node.files.handlers._PAGE_ENTRIES", 1000)
    write(here, {f"many/{number}": str(number) for number in range(2100)})
    job = head.start(".").end()
    job.fetch("many", into="../back")
    assert texts("../back/many") == texts("many")
    assert len(job.calls) == 1 + 2 + 3 + 2


def test_a_large_file_is_never_in_memory_on_either_side(head):
    sparse("big", 100 * 10**6)
    tracemalloc.start()
    try:
        head.start(".").end().fetch("big", into="../back")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert Path("../back/big").stat().st_size == 100 * 10**6
    assert peak < 40 * 10**6


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_drawn_only_on_a_terminal(here, head, monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    write(here, {"a": noise(1)})
    head.run({"b": noise(2)}, ".").fetch("b")
    drawn = screen.getvalue()
    assert ("Sending" in drawn and "Fetching" in drawn) if is_terminal else drawn == ""


def test_a_client_of_release_0_1_is_told_to_upgrade(head):
    with pytest.raises(ValueError, match="Upgrade daskup on this machine"):
        head.job().call("upload", name=".daskup-folder.zip", offset=0, data=b"PK")
    with pytest.raises(ValueError, match="Upgrade daskup on this machine"):
        head.run({}).call("list_files", patterns=["."])
