"""What pods do for the results volume: serve it, and mark its claim once it may hold something."""

import logging
import os
import time
from pathlib import Path
from typing import NoReturn

from daskup.backends.kubernetes.layout import FILES_PORT, USED_ANNOTATION, Names
from daskup.k8s.pod.file_server import FileServer
from daskup.k8s.pod.shared import RESULTS_FOLDER, PodFolder
from daskup.k8s.pod.sidecar import OwnApi
from daskup.node.files.job_folder import SCRIPT, job_folders

log = logging.getLogger(__name__)

_IDLE_SECONDS = 120
_POLL_SECONDS = 0.2
_RETRY_SECONDS = 2


def start_server() -> FileServer:
    """The password is the pod's uid, which only someone with access to the namespace can learn."""
    server = FileServer(Path(RESULTS_FOLDER), FILES_PORT, os.environ["DASKUP_POD_UID"])
    server.start()
    return server


def serve_until_idle(names: Names, api: OwnApi) -> NoReturn:
    """Run the `files` pod, which ends itself by scaling its Deployment to zero."""
    server = start_server()
    while True:
        time.sleep(_RETRY_SECONDS)
        if time.monotonic() - server.used_at > _IDLE_SECONDS:
            try:
                api.call(names.deployment_path(names.files), {"spec": {"replicas": 0}})
            except OSError as error:
                log.error("Cannot scale %s to zero: %s", names.files, error)


def mark_at_first_script(folder: PodFolder, names: Names, api: OwnApi) -> None:
    """A claim without the mark is taken to be empty, so the mark must come before the first copy ends."""
    while not any(
        (record := job.read_record()) and record.kind == SCRIPT for job in job_folders(folder.jobs)
    ):
        time.sleep(_POLL_SECONDS)
    while True:
        try:
            api.call(names.results_path, {"metadata": {"annotations": {USED_ANNOTATION: "true"}}})
            return
        except OSError as error:
            log.error("Cannot mark the claim %s as used: %s", names.results, error)
            time.sleep(_RETRY_SECONDS)
