"""The `dask` container: installs the packages, runs the agent, and copies its logs to the container's."""

import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from daskup.k8s.pod.packages import FAILURE_ADVICE, install_packages
from daskup.k8s.pod.shared import PodFolder, Run
from daskup.node.folder import write_private

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_MOST_LOG_BYTES_AT_ONCE = 2**20


class Runner:
    def __init__(self, folder: PodFolder, node: str, boot: Path, secret: Path) -> None:
        self._folder = folder
        self._node = node
        # Read once. Kubernetes changes mounted files under a running pod.
        self._plan = json.loads((secret / "plan.json").read_bytes())
        self._packages = json.loads((secret / "packages.json").read_bytes())
        shutil.copyfile(boot / "agent.zip", folder.agent)
        folder.tls.mkdir(exist_ok=True)
        for file in (*secret.glob("*.crt"), *secret.glob("*.key")):
            write_private(folder.tls / file.name, file.read_bytes())
        self._run: Run | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._is_terminating = False
        self._copied = {path: path.stat().st_size for path in folder.logs.glob("*.log")}

    def run(self) -> int:
        signal.signal(signal.SIGTERM, self._on_termination)
        self._folder.ready.unlink(missing_ok=True)
        status = self._install_packages()
        self._wait(lambda: bool(status or self._run or self._is_terminating))
        # An agent that a leaving head sent home waits for the next head.
        while not (status or self._is_terminating or self._folder.stop_request.exists()):
            assert self._run
            folder, started_at = self._folder, self._run.started_at
            arguments = [
                str(folder.agent),
                str(folder.path),
                f"--node={self._node}",
                f"--started-at={started_at}",
            ]
            status = self._python(arguments, {})
            self._pause(1)
        self._folder.ready.unlink(missing_ok=True)
        if self._folder.stop_request.exists():  # A restart would only hide why it stopped.
            self._wait(lambda: self._is_terminating)
        return 0 if self._is_terminating else status

    def _on_termination(self, _number: int, _frame: object) -> None:
        self._is_terminating = True
        if self._child:
            self._child.terminate()

    def _install_packages(self) -> int:
        status = install_packages(
            self._packages, self._folder.path, lambda arguments: self._python(arguments, self._plan["env"])
        )
        if status and not self._is_terminating:
            log.error(FAILURE_ADVICE)
        return status

    def _python(self, arguments: list[str], env: dict[str, str]) -> int:
        self._child = child = subprocess.Popen([sys.executable, *arguments], env={**os.environ, **env})
        if self._is_terminating:
            child.terminate()
        self._wait(lambda: child.poll() is not None)
        self._copy_logs()
        return abs(child.returncode)

    def _pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._wait(lambda: self._is_terminating or time.monotonic() > deadline)

    def _wait(self, is_over: Callable[[], bool]) -> None:
        while not is_over():
            with suppress(OSError):  # The disk may be full for now.
                self._folder.beat("dask")
                self._take_up_limits()
                self._show_readiness()
            self._copy_logs()
            self._reap_orphans()
            time.sleep(_POLL_SECONDS)

    def _take_up_limits(self) -> None:
        if (run := self._folder.read_run()) and run != self._run:
            write_private(self._folder.plan, json.dumps(self._plan | {"limits": asdict(run.limits)}))
            self._run = run

    def _show_readiness(self) -> None:
        state = self._folder.read_state()
        if state and state.ready and self._child and state.pid == self._child.pid:
            self._folder.ready.touch()
        else:
            self._folder.ready.unlink(missing_ok=True)

    def _copy_logs(self) -> None:
        for path in self._folder.logs.glob("*.log"):
            with path.open("rb") as file:
                size, copied = file.seek(0, os.SEEK_END), self._copied.get(path, 0)
                # The agent trims a large log, and a flood must not hold up the loop.
                start = file.seek(max(copied if copied <= size else 0, size - _MOST_LOG_BYTES_AT_ONCE))
                sys.stdout.buffer.write(file.read(size - start))
                self._copied[path] = file.tell()
        sys.stdout.flush()

    def _reap_orphans(self) -> None:
        """They become the children of a container's first process."""
        with suppress(ChildProcessError):
            while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and not (
                self._child and ended.si_pid == self._child.pid
            ):
                os.waitpid(ended.si_pid, 0)
