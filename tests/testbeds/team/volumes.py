"""A volume provisioner for the test Kubernetes. Volumes are folders, so their size is not enforced."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.testbeds.kubernetes.api import Api, ApiError, parse_kubeconfig
from tests.testbeds.kubernetes.cluster import NODE

DEFAULT_CLASS = "standard-rwo"
_CLASS = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"}
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
# Where the node sees `kube.logs`.
_SHARED = "/run/shared"


def folder(kube, volume):
    """Where the tests see the files of the PersistentVolume of this name."""
    return kube.logs / "volumes" / volume


class _Provisioner(Api):
    def __init__(self, kube):
        super().__init__(parse_kubeconfig(str(kube.kubeconfig)), {})
        self._kube = kube

    def run(self, stop):
        while not stop.wait(0.25):
            try:
                self._reconcile()
            except ApiError as error:
                # Other reasons mean that an object changed meanwhile, and none that the server was busy.
                if error.reason in ("BadRequest", "Invalid"):
                    raise

    def _list(self, plural):
        return self._request("GET", f"/api/v1/{plural}")["items"]

    def _reconcile(self):
        volumes = {volume["metadata"]["name"]: volume for volume in self._list("persistentvolumes")}
        for name, volume in volumes.items():
            state = volume["status"].get("phase"), volume["spec"]["persistentVolumeReclaimPolicy"]
            if state == ("Released", "Delete") and folder(self._kube, name).exists():
                self.delete(volume | {"apiVersion": "v1", "kind": "PersistentVolume"}, "Background")
                shutil.rmtree(folder(self._kube, name))
        for claim in self._list("persistentvolumeclaims"):
            name = f"pvc-{claim['metadata']['uid']}"
            # Kubernetes sets this when a volume is due: for WaitForFirstConsumer, once a pod has a node.
            due = "volume.kubernetes.io/storage-provisioner" in claim["metadata"].get("annotations", {})
            if due and not claim["spec"].get("volumeName") and name not in volumes:
                self._provide(name, claim["metadata"], claim["spec"])

    def _provide(self, name, claim, wanted):
        if not (storage_class := self.find(_CLASS | {"metadata": {"name": wanted["storageClassName"]}})):
            return
        path, node_root = folder(self._kube, name), self._kube.logs.stat()
        path.mkdir(parents=True, exist_ok=True)
        path.parent.chmod(0o755)
        path.chmod(0o777)
        os.chown(path, node_root.st_uid, node_root.st_gid)
        node = claim["annotations"].get("volume.kubernetes.io/selected-node", NODE)
        on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
        spec = {
            "storageClassName": wanted["storageClassName"],
            "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
            "accessModes": wanted["accessModes"],
            "capacity": wanted["resources"]["requests"],
            "claimRef": {key: claim[key] for key in ("name", "namespace", "uid")},
            # Unlike a hostPath, this gets a pod's fsGroup applied, as a cloud's disk does.
            "local": {"path": f"{_SHARED}/{path.relative_to(self._kube.logs)}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        }
        metadata = {"name": name, "annotations": {_PROVISIONED_BY: storage_class["provisioner"]}}
        volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}
        self.create(volume, "testbed", dry_run=False)


@contextmanager
def provision(kube):
    """Adds a default StorageClass like GKE's, and serves the claims of every class."""
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    kube.apply(
        _CLASS
        | {"metadata": {"name": DEFAULT_CLASS, "annotations": default}}
        | {"provisioner": "testbed.invalid/folders", "volumeBindingMode": "WaitForFirstConsumer"}
    )
    stop = threading.Event()
    with ThreadPoolExecutor(1) as background:
        running = background.submit(_Provisioner(kube).run, stop)
        try:
            yield
        finally:
            stop.set()
            kube.kubectl("delete", "storageclass", DEFAULT_CLASS, "--ignore-not-found")
            running.result()
