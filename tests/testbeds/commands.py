"""Running programs and waiting for things."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
DASKUP = [sys.executable, "-P", "-m", "daskup"]


def environment(changes=None):
    """A None removes the variable."""
    return {
        name: str(value) for name, value in {**os.environ, **(changes or {})}.items() if value is not None
    }


def execute(*command, cwd=None, env=None, expect=0, timeout=500):
    """`expect` is the exit status, "failure" for any but 0, or None for whatever comes."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
    )
    done.output = done.stdout + done.stderr
    as_expected = done.returncode != 0 if expect == "failure" else expect in (None, done.returncode)
    assert as_expected, f"{command} exited with {done.returncode}:\n{done.output}"
    return done


def command_line(process):
    """Empty for a process that has ended since it was listed."""
    try:
        return " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        return ""


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return result
