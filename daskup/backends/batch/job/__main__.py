"""The command line of each node's launcher."""

import argparse
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser(prog="daskup-launcher")
    parser.add_argument("run", type=Path)
    parser.add_argument("--system", required=True, help="the target's name")
    parser.add_argument("--role", required=True)
    parser.add_argument("--started-at", type=float, required=True)
    parser.add_argument("--ends-at", type=lambda text: int(text) if text.isdigit() else None, required=True)
    parser.add_argument("--gpus", type=lambda text: int(text or 0), required=True)
    parser.add_argument("--interface", required=True)
    parser.add_argument("--peer", required=True, help="a host that must be able to reach the head")
    arguments = parser.parse_args()
    needed = ("distributed", *(("dask_cuda",) if arguments.gpus else ()))
    if missing := [name for name in needed if not find_spec(name)]:
        sys.exit(
            f"{sys.executable} lacks {' and '.join(missing)}. Activate an environment with Dask"
            f"{' and RAPIDS' if arguments.gpus else ''} in daskup:{arguments.system}.setup."
        )
    from daskup.backends.batch.job.launcher import Launcher

    allocation = import_module(f"daskup.backends.{arguments.system}.allocation").read(arguments.gpus)
    is_further = arguments.role == "further"
    launcher = Launcher(arguments.run, allocation, is_further, arguments.started_at, arguments.ends_at)
    status = launcher.run(arguments.interface, arguments.peer)
    if status and launcher.may_start_again():
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    return status


if __name__ == "__main__":
    sys.exit(main())
