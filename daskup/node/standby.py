"""A process that has imported the libraries and started CUDA, and waits to become the next script."""

import importlib
import json
import os
import re
import select
import subprocess
import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import TracebackType

# Such code has to run before the imports, or before CUDA starts.
_NEEDS_A_FRESH_PROCESS = re.compile(
    rb"environ(\[[^]]*]\s*=[^=]|\.(update|setdefault|pop))|putenv|dotenv|cudf\.pandas|\brmm\b"
    rb"|multiprocessing|ProcessPool|\bfork\("
)


def suits(files: Path, script: Path) -> bool:
    """Not if the script would miss its turn, or a module of its own is one that is loaded already."""
    names = {each.stem for folder in (files, script.parent) for each in folder.iterdir() if each != script}
    sources = {script, *files.rglob("*.py")}
    return names.isdisjoint(sys.modules) and not any(
        _NEEDS_A_FRESH_PROCESS.search(each.read_bytes()) for each in sources if each.is_file()
    )


class Standby:
    def __init__(self, engine: str, env: Mapping[str, str]) -> None:
        program = f"__import__({__name__!r}, fromlist=['']).serve({engine!r})"
        self.process = subprocess.Popen(
            [sys.executable, "-u", "-P", "-c", program],
            env=env,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._said = b""

    @property
    def is_warming(self) -> bool:
        return not self.is_ready and self.process.poll() is None

    @property
    def is_ready(self) -> bool:
        assert self.process.stdout
        if select.select([self.process.stdout], [], [], 0)[0]:
            self._said += self.process.stdout.read(2**16)
        return self._said.endswith(b"\0") and self.process.poll() is None

    def become(
        self, command: Sequence[Path | bytes], output: Path, cwd: str, modules: str | None
    ) -> subprocess.Popen[bytes]:
        assert self.process.stdin
        assert self.process.stdout
        request = [list(map(os.fsdecode, command)), str(output), cwd, modules]
        with open(self.process.stdin.fileno(), "w", closefd=False) as pipe:
            print(json.dumps(request), file=pipe)
        self.process.stdout.close()
        self.process.stdin.close()
        self.process.stdin = None
        return self.process


def serve(engine: str) -> None:
    from .warm_up import warm_up  # It loads Dask, and clients import this module.

    if not warm_up(engine):
        return
    os.write(1, b"\0")
    if not (line := sys.stdin.readline()):  # The scheduler has gone.
        return
    sys.argv[:], output, cwd, modules = json.loads(line)
    _redirect(Path(output))
    os.chdir(cwd)
    if modules:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [modules, os.environ.get("PYTHONPATH")]))
    sys.path[:0] = filter(None, [str(Path(sys.argv[0]).parent), modules])
    importlib.invalidate_caches()
    sys.excepthook = _print_without_own_frames
    variables = vars(sys.modules["__main__"])
    variables |= {"__file__": sys.argv[0], "__cached__": None}
    exec(compile(Path(sys.argv[0]).read_bytes(), sys.argv[0], "exec", dont_inherit=True), variables)


def _redirect(output: Path) -> None:
    for number, path in enumerate((Path(os.devnull), output / "stdout", output / "stderr")):
        with path.open("ab" if number else "rb") as file:
            os.dup2(file.fileno(), number)


def _print_without_own_frames(
    kind: type[BaseException], error: BaseException, frames: TracebackType | None
) -> None:
    while frames and frames.tb_frame.f_code.co_filename in ("<string>", __file__):
        frames = frames.tb_next
    traceback.print_exception(kind, error, frames)
