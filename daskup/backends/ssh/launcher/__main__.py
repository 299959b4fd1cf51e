"""The launcher's command line."""

import argparse
import logging
import os
import sys
from pathlib import Path

from daskup.backends.ssh.launcher.launcher import Launcher
from daskup.node.folder import NodeFolder


def main() -> int:
    parser = argparse.ArgumentParser(prog="daskup-launcher")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--node", required=True)
    parser.add_argument("--further", nargs="*", default=[], help="the nodes that come and go, in order")
    arguments = parser.parse_args()
    log = arguments.folder / "logs/agent.log"
    logging.basicConfig(filename=log, level=logging.INFO, format="%(asctime)s - daskup.agent - %(message)s")
    if Launcher(NodeFolder(arguments.folder), arguments.node, arguments.further).run():
        # An agent leaves threads behind, so the next one gets a fresh process.
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    return 0


if __name__ == "__main__":
    sys.exit(main())
