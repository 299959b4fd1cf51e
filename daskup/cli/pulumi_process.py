"""Runs Pulumi in the foreground, so that one signal cancels it once.

At a first signal Pulumi finishes the steps under way and saves its state. At a second it cuts them off.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from daskup.program_variables import CANCEL_MARKER

# A shell in Pulumi's process group. It dies of any SIGTERM that reaches Pulumi too, which is the only way to
# learn of that. If this process is killed, its input ends and it cancels Pulumi.
_WATCHER = 'read -r pulumi; read -r _; kill -INT "$pulumi"'
_WATCHER_SECONDS = 1


def run_pulumi(
    command: Sequence[str], folder: Path, env: Mapping[str, str], scratch: Path, to_stderr: bool = False
) -> int:
    """Run Pulumi, and return its exit status as a shell would report it."""
    marker = scratch / "cancelled"
    # Only the terminal's process group may prompt on it. With no terminal, Pulumi gets its own group.
    shares_group = _has_terminal()

    def on_signal(number: int, _frame: object) -> None:
        is_first = not marker.exists()
        marker.touch()
        # `timeout` sends SIGTERM twice, so only Ctrl-C counts as a second signal.
        was_missed = not shares_group if number == signal.SIGINT else is_first and _survives(watcher)
        if was_missed:
            pulumi.send_signal(signal.SIGINT)

    if marker.exists():  # An earlier step was cancelled too late to fail.
        raise KeyboardInterrupt
    with ExitStack() as cleanup:
        watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHER],
            stdin=subprocess.PIPE,
            bufsize=0,
            process_group=None if shares_group else 0,
        )
        cleanup.enter_context(watcher)
        cleanup.callback(watcher.kill)
        pulumi = subprocess.Popen(
            command,
            cwd=folder,
            env={**env, CANCEL_MARKER: str(marker)},
            stdout=sys.stderr if to_stderr else None,
            process_group=None if shares_group else watcher.pid,
        )
        assert watcher.stdin
        watcher.stdin.write(b"%d\n" % pulumi.pid)
        for number in (signal.SIGINT, signal.SIGTERM):
            cleanup.callback(signal.signal, number, signal.signal(number, on_signal))
        status = pulumi.wait()
    return status if status >= 0 else 128 - status


def _has_terminal() -> bool:
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return True


def _survives(process: subprocess.Popen[bytes]) -> bool:
    try:
        process.wait(_WATCHER_SECONDS)
    except subprocess.TimeoutExpired:
        return True
    return False
