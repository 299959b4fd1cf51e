"""The command line of both containers."""

import argparse
import logging
import signal
import sys
from pathlib import Path

from daskup.k8s.pod.keeper import Keeper, OwnApi
from daskup.k8s.pod.runner import Runner
from daskup.k8s.pod.shared import NODE_FOLDER, PodFolder
from daskup.targets.kubernetes.layout import Names


def main() -> int:
    parser = argparse.ArgumentParser(prog="daskup-pod")
    parser.add_argument("container", choices=("dask", "keeper"))
    parser.add_argument("--node", required=True, help="head, or the pod's name")
    parser.add_argument("--namespace", required=True)
    parser.add_argument("--cluster", required=True)
    arguments = parser.parse_args()
    logging.basicConfig(
        level=logging.INFO, format=f"%(asctime)s - daskup.{arguments.container} - %(message)s"
    )
    folder = PodFolder(Path(NODE_FOLDER))
    if arguments.container == "dask":
        return Runner(folder, arguments.node, Path("/daskup/boot"), Path("/daskup/secret")).run()
    # A container's first process ignores the signals that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    names = Names(arguments.namespace, arguments.cluster)
    return Keeper(folder, arguments.node, names, OwnApi(Path("/daskup/account"))).run()


if __name__ == "__main__":
    sys.exit(main())
