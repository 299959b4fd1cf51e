"""The command line of every container."""

import argparse
import logging
import signal
import sys
import threading
from pathlib import Path

from daskup.backends.kubernetes.layout import Names
from daskup.k8s.pod.launcher import launch
from daskup.k8s.pod.results_volume import mark_at_first_script, serve_until_idle, start_server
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
    parser.add_argument("--results", action="store_true", help="the pod has the results volume")
    arguments = parser.parse_args(words)
    if job == "dask":
        if arguments.results:
            start_server()
        return Runner(folder, arguments.node, boot, secret).run()
    # A container's first process ignores the signals that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    names, api = Names(arguments.namespace, arguments.cluster), OwnApi(Path("/daskup/account"))
    if job == "files":
        serve_until_idle(names, api)
    if arguments.results:
        threading.Thread(target=mark_at_first_script, args=(folder, names, api), daemon=True).start()
    return Sidecar(folder, arguments.node, names, api).run()


if __name__ == "__main__":
    sys.exit(main())
