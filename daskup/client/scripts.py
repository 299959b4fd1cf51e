"""`daskup.run`."""

import codecs
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from daskup.client.job import Job, Sink
from daskup.client.locate import Outputs, find_connection
from daskup.client.session import Session
from daskup.errors import UsageError

StrPath = str | os.PathLike[str]
# A script may pause the scheduler for a long time, by handing it a large graph.
_PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class RunResult:
    """As in `subprocess`, a negative return code is the signal that ended the script."""

    returncode: int
    stdout: str
    stderr: str


def run(
    script: StrPath,
    args: Sequence[StrPath] = (),
    stack: str | None = None,
    *,
    outputs: Outputs | None = None,
    echo: bool = True,
    timeout: float | None = None,
) -> RunResult:
    """Run a Python script on the cluster's head, where a plain `distributed.Client()` reaches the cluster.

    The caller needs no GPU and no matching versions. With `echo`, output is also printed as it comes.
    Ctrl-C ends the script, and so does `timeout`, in seconds, which raises TimeoutError.
    """
    text = {"stdout": list[str](), "stderr": list[str]()}
    decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in text}

    def collect(stream: str, data: bytes, final: bool = False) -> None:
        text[stream].append(decoders[stream].decode(data, final))
        if echo:
            print(text[stream][-1], end="", file=getattr(sys, stream), flush=True)

    returncode = stream_script(script, args, stack, outputs, collect, timeout)
    for stream in text:
        collect(stream, b"", final=True)
    return RunResult(returncode, "".join(text["stdout"]), "".join(text["stderr"]))


def stream_script(
    script: StrPath,
    args: Sequence[StrPath],
    stack: str | None,
    outputs: Outputs | None,
    sink: Sink,
    timeout: float | None = None,
) -> int:
    if isinstance(args, str) or not all(isinstance(each, str | os.PathLike) for each in args):
        raise UsageError('`args` must be a list of strings, such as ["--rows", "10"].')
    path = Path(script).expanduser()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the script {path}: {error.strerror}.") from None
    connection = find_connection(stack, outputs)
    with Session(connection) as session:
        session.call("status")
        session.timeout = _PATIENCE_SECONDS
        cwd = str(Path.cwd()) if session.target.shares_files else None
        return Job(session, sink).run(
            {path.name: source}, path.name, [os.fspath(each) for each in args], cwd, timeout
        )
