"""`daskup run`."""

import signal
import sys
from collections.abc import Sequence

from daskup.client.scripts import stream_script
from daskup.errors import UsageError


def run_script(stack: str | None, outputs: str | None, script: str, args: Sequence[str]) -> int:
    if args and args[0] == "--":
        args = args[1:]
    elif not (stack or outputs):
        # Passing it on in silence would run the script on a cluster that was not meant.
        for option in {"--stack", "--outputs"} & {each.partition("=")[0] for each in args}:
            raise UsageError(
                f"{option} comes after the script. Put it before the script to choose the cluster, or put "
                "`--` right after the script to hand it on."
            )
    # A cancelled CI step and a closed terminal end the script as Ctrl-C does. Under nohup it goes on.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    returncode = stream_script(script, args, stack, outputs, _pass_through)
    return returncode if returncode >= 0 else 128 - returncode


def _pass_through(stream: str, data: bytes) -> None:
    output = getattr(sys, stream).buffer
    output.write(data)
    output.flush()
