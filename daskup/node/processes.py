"""Starting a node's processes, and making sure that they end."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import psutil

# Every process of a node inherits this variable, so it can be found after its parent has died.
NODE_VARIABLE = "DASKUP_NODE_FOLDER"
# The same for one job's processes.
JOB_VARIABLE = "DASKUP_JOB_MARK"
_EXCERPT_LINES = 12
_GRACE_SECONDS = 5
_KILL_SECONDS = 20
_PAUSE_SECONDS = 2
_EXCEPTION_LINE = re.compile(r"[\w.]*(Error|Exception)\w*: .*")


def signal_group(leader: int, number: int) -> None:
    # macOS answers "not permitted" for a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def describe_exit(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


def log_excerpt(path: Path, start: int = 0) -> str:
    """The end of a log, after the exceptions above it: Dask buries the cause under its own tracebacks."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(start if start <= size else 0, size - 2**17))  # It may have been trimmed.
            written = [line[:400] for line in file.read().decode(errors="replace").splitlines() if line]
    except OSError:
        return ""
    above, end = written[:-_EXCERPT_LINES], written[-_EXCERPT_LINES:]
    causes = list(dict.fromkeys(filter(_EXCEPTION_LINE.fullmatch, above)))[:4]
    return "\n".join([*causes, "...", *end] if causes else end)


class Child:
    """A Python process with a process group and a log of its own."""

    def __init__(
        self,
        arguments: Sequence[str],
        env: Mapping[str, str],
        log: Path | None,
        cwd: Path,
        pass_fds: Sequence[int] = (),
        pipe: int | None = None,
    ) -> None:
        """With no log it writes where the caller does. A `pipe` leads to that place, and is used instead."""
        self._log = log
        with log.open("ab") if log else nullcontext() as output:
            self._log_start = output.tell() if output else 0
            self._process = subprocess.Popen(
                [sys.executable, *arguments],
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=pipe or output,
                stderr=pipe or output,
                start_new_session=True,
                pass_fds=pass_fds,
            )
        self.pid = self._process.pid

    def exit_status(self) -> int | None:
        return self._process.poll()

    def excerpt(self) -> str:
        return log_excerpt(self._log, self._log_start) if self._log else ""

    def stop(self) -> None:
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)
        signal_group(self._process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)


def start_sweeper(agent: Path, folder: Path) -> subprocess.Popen[bytes]:
    """A shell that ends the node's processes if the caller is killed, which closes the pipe to it."""
    return subprocess.Popen(
        ["sh", "-c", 'read -r _; exec "$@"', "sh", sys.executable, agent, folder, "--sweep"],
        env={**os.environ, NODE_VARIABLE: str(folder)},
        stdin=subprocess.PIPE,
        start_new_session=True,
    )


def node_processes(folder: Path) -> list[psutil.Process]:
    """The live processes of the node in this folder and of any node inside it, other than the caller."""
    return _marked_processes(NODE_VARIABLE, lambda value: f"{value}/".startswith(f"{folder}/"))


def kill_node_processes(folder: Path) -> list[int]:
    """Kill whatever is left of a node. Returns the ids of those that would not die."""
    deadline = time.monotonic() + _KILL_SECONDS
    left: set[psutil.Process] = set()
    # A dying process loses its environment before it frees its GPU, so the known ones are kept in view.
    while left := {*filter(is_alive, left), *node_processes(folder)}:
        if time.monotonic() > deadline:
            break
        _kill(left)
        time.sleep(0.05)
    return sorted(process.pid for process in left)


def kill_job_processes(mark: str) -> None:
    """Kills every process that carries the mark, and their children. It does not wait for them to go."""
    killed: set[psutil.Process] = set()
    while found := set(_marked_processes(JOB_VARIABLE, lambda value: value == mark)) - killed:
        _kill(found)
        killed |= found


@contextmanager
def paused_job_processes(prefix: str) -> Iterator[None]:
    """Suspends the processes whose mark begins so, and their children, for as long as the context lasts."""
    processes = _marked_processes(JOB_VARIABLE, lambda value: value.startswith(prefix))
    deadline = time.monotonic() + _PAUSE_SECONDS
    try:
        for process in processes:
            with suppress(psutil.Error):
                process.suspend()
        for process in processes:
            with suppress(psutil.Error):
                while is_alive(process) and process.status() != psutil.STATUS_STOPPED:
                    if time.monotonic() > deadline:
                        break
                    time.sleep(0.002)
        yield
    finally:
        for process in processes:
            with suppress(psutil.Error):
                process.resume()


def prefer_for_oom_kill(pid: int) -> None:
    """When memory runs out, Linux then kills this process or its children rather than the cluster's own."""
    with suppress(OSError):
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _marked_processes(variable: str, matches: Callable[[str], bool]) -> list[psutil.Process]:
    found: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process not in found and matches(process.environ().get(variable, "")):
                found |= {process, *process.children(recursive=True)}
    return [process for process in found if process.pid != os.getpid() and is_alive(process)]


def _kill(processes: set[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
