"""Runs the steps in `jobs/` on the head, and hands back what each reports."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daskup.client.job import HeadJob
from daskup.client.session import Session
from daskup.errors import ClusterError

_PACKAGE = "daskup_smoke"
_MARKER = b"daskup-smoke:"


@dataclass(frozen=True)
class Outcome:
    step: str
    seconds: float
    observed: Any = None
    error: str | None = None


def run_steps(
    session: Session, steps: Sequence[str], timeout: float, report: Callable[[Outcome], object]
) -> None:
    """Reports every step exactly once, even when the script dies or hangs."""
    waiting = list(steps)
    output = {"stdout": b"", "stderr": b""}

    def read(stream: str, data: bytes) -> None:
        output[stream] += data
        *lines, output["stdout"] = output["stdout"].split(b"\n")
        for line in lines:
            if _MARKER in line:
                outcome = Outcome(**json.loads(line.partition(_MARKER)[2]))
                waiting.remove(outcome.step)
                report(outcome)

    sources = (Path(__file__).parent / "jobs").glob("*.py")
    files = {f"{_PACKAGE}/{path.name}": path.read_bytes() for path in sources}
    files["smoke.py"] = f"from {_PACKAGE}.driver import main\n\nmain()\n".encode()
    expected = session.connection.expected
    try:
        arguments = [expected.engine, expected.bucket or "", *steps]
        job = HeadJob(session, read)
        job.upload(files)
        status = job.run("smoke.py", arguments, timeout=timeout)
        last_words = output["stderr"].decode(errors="replace").strip().splitlines()[-3:]
        reason = f"the script on the head exited with status {status}: {' '.join(last_words)}"
    except TimeoutError:
        reason = f"no answer in {timeout:g} s; the workers may be busy with other tasks"
    except ClusterError as error:
        reason = str(error)
    for step in waiting:
        report(Outcome(step, 0, error=reason))
