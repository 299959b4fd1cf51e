"""Output that passes the limit."""

import os
import re
import subprocess
import sys

import pytest

from daskup.node.jobs import output
from daskup.node.jobs.output import OutputFile, cut_output
from daskup.node.processes import JOB_VARIABLE

CUT = re.compile(rb"\n\[daskup: the output passed 1 GB, so ([\d,]+) bytes are left out here\]\n")
COUNTS = """
import itertools, os, sys
for number in itertools.count():
    os.write(1, b"%d\\n" % number)
    if number % 100 == 0 and os.path.exists(sys.argv[1]):
        break
os.write(2, b"%d" % number)
"""


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(output, "_KEPT_BYTES", 1000)


class Follower:
    def __init__(self, file):
        self._file, self._offset, self.text = file, 0, b""

    def read(self, length):
        data, self._offset = self._file.read(self._offset, length)
        self.text += data
        return data

    def read_to_end(self):
        while self.read(2**20):
            pass
        return self.text


def assert_is_part_of(whole, text):
    """Each line about a cut counts exactly the bytes that it stands for."""
    offset = 0
    for index, part in enumerate(CUT.split(text)):
        if index % 2:
            offset += int(part.replace(b",", b""))
        else:
            assert whole[offset : offset + len(part)] == part
            offset += len(part)
    assert offset == len(whole)


def test_followers_at_any_pace_and_the_file_itself_read_right_over_cuts_of_a_live_writer(tmp_path):
    path, done = tmp_path / "stdout", tmp_path / "done"
    file, mark = OutputFile(path), str(tmp_path)
    with path.open("ab") as stdout:
        writer = subprocess.Popen(
            [sys.executable, "-c", COUNTS, done],
            env={**os.environ, JOB_VARIABLE: f"{mark}-head"},
            stdout=stdout,
            stderr=subprocess.PIPE,
        )
    slow, fast, late = Follower(file), Follower(file), Follower(file)
    try:
        for _ in range(8):
            while file.size() < 10_000:
                assert writer.poll() is None
            slow.read(333)
            fast.read(2**24)
            cut_output([file], mark)
    finally:
        done.touch()
    last = int(writer.communicate(timeout=60)[1])
    file.cut()

    whole, stored = b"".join(b"%d\n" % number for number in range(last + 1)), path.read_bytes()
    for text in (stored, slow.read_to_end(), fast.read_to_end()):
        assert_is_part_of(whole, text)
    start, _, end = CUT.split(stored)
    assert (start.startswith(b"0\n1\n"), whole.endswith(b"\n" + end), len(end) > 900) == (True, True, True)
    assert len(stored) <= 3000
    assert late.read_to_end() == stored


def test_a_follower_that_keeps_up_loses_nothing_and_a_small_stream_is_left_whole(tmp_path):
    large, small = OutputFile(tmp_path / "stdout"), OutputFile(tmp_path / "stderr")
    (tmp_path / "stderr").write_bytes(b"e" * 3000)
    follower = Follower(large)
    for letter in (b"a", b"b", b"c"):
        with (tmp_path / "stdout").open("ab") as file:
            file.write(letter * 5000)
        follower.read_to_end()
        cut_output([large, small], str(tmp_path))
    assert follower.read_to_end() == b"a" * 5000 + b"b" * 5000 + b"c" * 5000
    assert CUT.split((tmp_path / "stdout").read_bytes()) == [b"a" * 1000, b"13,000", b"c" * 1000]
    assert (tmp_path / "stderr").read_bytes() == b"e" * 3000
