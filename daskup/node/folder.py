"""The files of one node."""

import fcntl
import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from .spec import NodePlan, PlanError
from .state import NodeState


def write_private(path: Path, content: str | bytes) -> None:
    """Replace a file in one step, readable by its owner alone."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


@dataclass(frozen=True)
class NodeFolder:
    path: Path

    @property
    def agent(self) -> Path:
        return self.path / "agent.zip"

    @property
    def plan(self) -> Path:
        return self.path / "plan.json"

    @property
    def state(self) -> Path:
        return self.path / "state.json"

    @property
    def stop_reason(self) -> Path:
        """The agent stops once it finds a `StopReason` here."""
        return self.path / "stop-reason.json"

    @property
    def growth_obstacle(self) -> Path:
        """The head's target says here what keeps further nodes from coming."""
        return self.path / "growth-obstacle.txt"

    @property
    def reserve(self) -> Path:
        """Holds room for the last state, in case the disk fills."""
        return self.path / "reserve"

    @property
    def dask_config(self) -> Path:
        return self.path / "dask.yaml"

    @property
    def tls(self) -> Path:
        return self.path / "tls"

    @property
    def kernels(self) -> Path:
        return self.path / "kernels"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def jobs(self) -> Path:
        return self.path / "jobs"

    @property
    def scratch(self) -> Path:
        return self.path / "scratch"

    @property
    def gpu_users(self) -> Path:
        return self.scratch / "gpu-users"

    @property
    def packages(self) -> Path:
        """Holds the sets of packages that jobs have asked for."""
        return self.scratch / "packages"

    def job_cluster(self, cluster: str) -> Path:
        """Holds the passing files of one job's scheduler and workers."""
        return self.scratch / f"job-{cluster}"

    def script_scratch(self, job: str) -> Path:
        """Holds the passing files of a job's script. It is removed with the job, even after a kill."""
        return self.scratch / f"script-{job}"

    def certificate(self, role: str) -> Path:
        return self.tls / f"{role}.crt"

    def key(self, role: str) -> Path:
        return self.tls / f"{role}.key"

    def log(self, process: str) -> Path:
        return self.logs / f"{process}.log"

    def read_plan(self) -> NodePlan:
        try:
            return NodePlan.from_dict(json.loads(self.plan.read_bytes()))
        except json.JSONDecodeError as error:
            raise PlanError(f"the plan is not JSON: {error}") from None

    def write_plan(self, plan: NodePlan) -> None:
        write_private(self.plan, json.dumps(plan.to_dict(), indent=2))

    def read_state(self) -> NodeState | None:
        try:
            return NodeState.from_dict(json.loads(self.state.read_bytes()))
        except (FileNotFoundError, json.JSONDecodeError):  # A power cut can leave it empty.
            return None

    def write_state(self, state: NodeState) -> None:
        write_private(self.state, json.dumps(asdict(state), indent=2))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held while an agent lives. Unlike a process id, a lock cannot outlast its owner."""
        with (self.path / "agent.lock").open("w") as lock:
            for _ in range(50):  # `has_agent` holds it for an instant too.
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    time.sleep(0.02)
            else:
                raise OSError("another agent is running there")
            yield

    def has_agent(self) -> bool:
        try:
            with (self.path / "agent.lock").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False
