"""Pulumi cuts its steps off at a second signal, so it must get each one once."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.testbeds.commands import eventually, execute

# Like Pulumi from 3.136 on, it takes either signal as a cancel. It lists them until its input ends.
PULUMI = """
import signal, sys
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, _: print(signal.Signals(number).name, flush=True))
print("ready", flush=True)
sys.stdin.read()
sys.exit(7)
"""
DASKUP = """
import os, pathlib, sys
from daskup.cli.pulumi_process import run_pulumi
if sys.argv[2]:
    os.open(sys.argv[2], os.O_RDWR)  # It becomes the controlling terminal.
sys.exit(run_pulumi([sys.executable, "-c", sys.argv[1]], pathlib.Path(), os.environ, pathlib.Path()))
"""


def handles_sigterm(pid):
    return int(execute("ps", "-o", "sigcatch=", "-p", pid).stdout, 16) >> (signal.SIGTERM - 1) & 1


@pytest.fixture
def start(tmp_path):
    with ExitStack() as cleanup:

        def start(has_terminal):
            ends = pty.openpty()
            for end in ends:
                cleanup.callback(os.close, end)
            command = [sys.executable, "-c", DASKUP, PULUMI, os.ttyname(ends[1]) * has_terminal]
            pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
            daskup = subprocess.Popen(command, cwd=tmp_path, start_new_session=True, text=True, **pipes)
            assert cleanup.enter_context(daskup).stdout.readline() == "ready\n"
            eventually(lambda: handles_sigterm(daskup.pid))
            return daskup

        yield start


@pytest.mark.parametrize(
    ("has_terminal", "send", "number", "received"),
    [
        (False, os.kill, signal.SIGTERM, "SIGINT"),
        (False, os.killpg, signal.SIGTERM, "SIGINT"),
        (False, os.killpg, signal.SIGINT, "SIGINT"),
        (True, os.kill, signal.SIGTERM, "SIGINT"),
        (True, os.killpg, signal.SIGTERM, "SIGTERM"),
        (True, os.killpg, signal.SIGINT, "SIGINT"),
    ],
)
def test_pulumi_is_cancelled_once(start, tmp_path, has_terminal, send, number, received):
    daskup = start(has_terminal)
    send(daskup.pid, number)
    assert daskup.stdout.readline() == f"{received}\n"
    eventually((tmp_path / "cancelled").exists)
    daskup.terminate()  # As `timeout` does, which signals both the command and its group.
    with pytest.raises(subprocess.TimeoutExpired):
        daskup.wait(0.2)
    assert (daskup.communicate()[0], daskup.returncode) == ("", 7)


def test_pulumi_is_cancelled_when_daskups_group_is_killed(start):
    daskup = start(has_terminal=False)
    os.killpg(daskup.pid, signal.SIGKILL)
    assert daskup.stdout.readline() == "SIGINT\n"
