"""The command line of every container."""

import argparse
import logging
import signal
import sys
from pathlib import Path

from daskup.backends.kubernetes.layout import Names
from daskup.k8s.pod.launcher import launch
from daskup.k8s.pod.runner import Runner
from daskup.k8s.pod.shared import BOOT_FOLDER, NODE_FOLDER, SECRET_FOLDER, PodFolder
from daskup.k8s.pod.sidecar import OwnApi, Sidecar


def main() -> int:
    job, *words = sys.argv[1:]
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s - daskup.{job} - %(message)s")
    folder, boot, secret = PodFolder(Path(NODE_FOLDER)), Path(BOOT_FOLDER), Path(SECRET_FOLDER)
    if job == "launch":
        launch(words, folder, boot, secret)
    parser = argparse.ArgumentParser(prog=f"daskup-pod {job}")
    parser.add_argument("--node", required=True, help="head, or the pod's name")
    parser.add_argument("--namespace", required=True)
    parser.add_argument("--cluster", required=True)
    arguments = parser.parse_args(words)
    if job == "dask":
        return Runner(folder, arguments.node, boot, secret).run()
    # A container's first process ignores the signals that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    names = Names(arguments.namespace, arguments.cluster)
    return Sidecar(folder, arguments.node, names, OwnApi(Path("/daskup/account"))).run()


if __name__ == "__main__":
    sys.exit(main())
