import os
import pty
import subprocess
import sys

from tests.testbeds.commands import execute

WAITS = """
import time
from daskup.cli.spinner import spinner

with spinner("A short wait"):
    pass
with spinner("A long wait"):
    time.sleep(3)
"""


def test_only_a_terminal_sees_it_and_only_in_a_long_wait():
    assert execute(sys.executable, "-c", WAITS).output == ""
    ours, theirs = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", WAITS], stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True
    )
    shown = os.read(ours, 2**16).decode()
    assert ("A long wait" in shown, "A short wait" in shown) == (True, False)
