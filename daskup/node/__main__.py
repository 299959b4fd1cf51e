"""The agent's command line. Exit status: 0 stopped as planned, 1 failed, 2 could not begin."""

import argparse
import logging
import socket
import sys
from pathlib import Path

from .agent.supervisor import Agent
from .folder import NodeFolder
from .processes import kill_node_processes
from .spec import PlanError


def main() -> int:
    parser = argparse.ArgumentParser(prog="daskup-agent", description="Run one node of a Dask cluster.")
    parser.add_argument("folder", type=Path, help="holds plan.json and tls/")
    parser.add_argument("--node", default=socket.gethostname(), help="a name that no other node has")
    parser.add_argument(
        "--started-at", type=float, help="when the lifetime began, in Unix time; default: now"
    )
    parser.add_argument("--sweep", action="store_true", help="only end the processes of a dead agent")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s - daskup.agent - %(message)s")
    folder = NodeFolder(arguments.folder.absolute())
    if arguments.sweep:
        return int(bool(kill_node_processes(folder.path)))
    try:
        with folder.locked():
            return Agent(folder, arguments.node, arguments.started_at).run()
    except (OSError, PlanError) as error:
        logging.error("Cannot run the node in %s: %s", folder.path, error)
        return 2


if __name__ == "__main__":
    sys.exit(main())
