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
from functools import partial
from pathlib import Path

from daskup.k8s.pod.packages import FAILURE_ADVICE, install_packages
from daskup.k8s.pod.shared import PodFolder
from daskup.node.agent.host import NodeHost, run_node
from daskup.node.deadlines import RELEASE_SECONDS
from daskup.node.folder import write_private
from daskup.node.spec import NodePlan
from daskup.node.state import CLUSTER, NodeState

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_MOST_LOG_BYTES_AT_ONCE = 2**20


class Runner(NodeHost):
    """The target is the sidecar, which it reaches through files."""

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
        self._child: subprocess.Popen[bytes] | None = None
        self._is_terminating = False
        self._copied = {path: path.stat().st_size for path in folder.logs.glob("*.log")}

    def run(self) -> int:
        signal.signal(signal.SIGTERM, self._on_termination)
        self._folder.ready.unlink(missing_ok=True)
        status = self._install_packages()
        folder = self._folder
        self._wait(lambda: bool(status or folder.read_run() or self._is_terminating))
        # A worker's agent exits when the head shuts down. Restart it, so that it joins the next head.
        while not (status or self._is_terminating or folder.stop_request.exists()):
            run = folder.read_run()
            assert run
            options = [f"--node={self._node}", f"--started-at={run.started_at}"]
            agent = partial(self._python, [str(folder.agent), str(folder.path), *options], {})
            status = run_node(folder, self, agent)
            # A pod that has retired is ended meanwhile. If Kubernetes takes another, it joins again.
            has_retired = (state := folder.read_state()) and state.ending and state.ending.cause == "retired"
            self._pause(RELEASE_SECONDS + 10 if has_retired else 1)
        if self._folder.stop_request.exists():  # A restart would only hide why it stopped.
            self._wait(lambda: self._is_terminating)
        return 0 if self._is_terminating else status

    def fetch_plan(self) -> NodePlan:
        if not (run := self._folder.read_run()):
            raise OSError("the sidecar has not brought the limits")
        return NodePlan.from_dict(self._plan | {"limits": asdict(run.limits)})

    def publish(self, state: NodeState) -> None:
        """The sidecar reads the state itself, so only the readiness probe needs a word."""
        if state.ready and self._child and self._child.returncode is None and state.pid == self._child.pid:
            self._folder.ready.touch()
        else:
            self._folder.ready.unlink(missing_ok=True)

    def release(self, scope: str) -> None:
        """Kubernetes restarts or replaces a single pod by itself."""
        if scope == CLUSTER:
            self._folder.stop_request.touch()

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
            self._copy_logs()
            self._reap_orphans()
            time.sleep(_POLL_SECONDS)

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
