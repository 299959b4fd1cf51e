"""Follows an engine through its cases: it keeps the time limits, checks each answer and samples memory."""

import json
import os
import select
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pynvml

from . import engines

_MARKER = b"benchmark:"
_SAMPLE_SECONDS = 0.1
# For starting, persisting and checking, none of which is timed.
_UNTIMED_SECONDS = 120


@dataclass
class Result:
    engine: str
    rows: int
    case: str
    # The first is the cold run.
    seconds: list[float] = field(default_factory=list)
    # Where each run's time went, on daskup.
    profiles: list[dict[str, float]] = field(default_factory=list)
    # The limit, if a run reached it.
    cut_off: float | None = None
    error: str | None = None
    gpu_bytes: int = 0
    host_bytes: int = 0


@dataclass(frozen=True)
class Series:
    engine: str
    rows: int
    # Each case, with the limit for one run of it.
    limits: dict[str, float]


class Memory:
    """What the whole machine and the first GPU use, above what they used at first."""

    def __init__(self, on_gpu: bool) -> None:
        self.on_gpu, self._gpu = on_gpu, None
        if on_gpu:
            pynvml.nvmlInit()
            self._gpu = pynvml.nvmlDeviceGetHandleByIndex(0)
        self._before = self._used()

    def note_peak(self, result: Result) -> None:
        gpu, host = (now - before for now, before in zip(self._used(), self._before, strict=True))
        result.gpu_bytes, result.host_bytes = max(result.gpu_bytes, gpu), max(result.host_bytes, host)

    def wait_for_release(self) -> None:
        """The driver takes a moment to free what the last engine held."""
        deadline = time.monotonic() + 10
        while self._used()[0] > self._before[0] + 10**8 and time.monotonic() < deadline:
            time.sleep(_SAMPLE_SECONDS)

    def _used(self) -> tuple[int, int]:
        host = psutil.virtual_memory()
        return pynvml.nvmlDeviceGetMemoryInfo(self._gpu).used if self._gpu else 0, host.total - host.available


def run_series(
    series: Series, folder: Path, answers: dict[str, Any], repeats: int, memory: Memory, notes: dict[str, str]
) -> Iterator[Result]:
    """After a case that fails or is cut off, the rest get a new start of the engine."""
    waiting = list(series.limits)
    while waiting:
        memory.wait_for_release()
        with engines.start(series.engine, memory.on_gpu) as launch:
            command = [*launch.command, str(folder), str(repeats), *waiting]
            with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0, process_group=0) as process:
                try:
                    is_sound = True
                    while waiting and is_sound:
                        result = Result(series.engine, series.rows, waiting.pop(0))
                        known = answers[result.case.partition("/")[2]]
                        is_sound = _follow(process, result, series.limits[result.case], known, memory)
                        yield result
                finally:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        notes |= {
            f"{series.engine}, {series.rows:,} rows, {name}": each for name, each in launch.notes.items()
        }


def _follow(
    process: subprocess.Popen[bytes], result: Result, limit: float, known: list[float], memory: Memory
) -> bool:
    """Returns whether the engine can go on."""
    assert process.stdout
    is_timed, deadline = False, time.monotonic() + max(limit, _UNTIMED_SECONDS)
    while time.monotonic() < deadline:
        memory.note_peak(result)
        if not select.select([process.stdout], [], [], _SAMPLE_SECONDS)[0]:
            continue
        if not (line := process.stdout.readline()):
            result.error = f"it exited with status {process.wait()}"
            return False
        event = json.loads(line.partition(_MARKER)[2] or "{}")
        if not event:
            continue
        is_timed = "began" in event
        deadline = time.monotonic() + (limit if is_timed else max(limit, _UNTIMED_SECONDS))
        if "seconds" in event:
            result.seconds.append(event["seconds"])
            result.profiles += filter(None, [event["profile"]])
        if "answer" in event and not _agrees(event["answer"], known):
            result.error = f"wrong answer: {event['answer']}, not {known}"
        if "error" in event:
            result.error = event["error"]
            return False
        if "done" in event:
            return True
    if is_timed:
        result.cut_off = limit
    else:
        result.error = "it stalled between runs"
    return False


def _agrees(answer: list[float], known: list[float]) -> bool:
    # Sums of floats differ in their last digits with the order of adding.
    return len(answer) == len(known) and bool(np.allclose(answer, known, rtol=1e-9, atol=0))
