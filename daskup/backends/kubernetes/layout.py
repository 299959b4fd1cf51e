"""Names, labels, annotations and ports. A stored format. Pods import it too, so it needs only Python."""

import base64
import io
import zipfile
from dataclasses import dataclass

SCHEDULER_PORT = 8786
DASHBOARD_PORT = 8787
UCX_PORT = 8788
# On a pod's loopback, where the results volume is served.
FILES_PORT = 8789

NAME_LABEL = "app.kubernetes.io/name"
INSTANCE_LABEL = "app.kubernetes.io/instance"
COMPONENT_LABEL = "app.kubernetes.io/component"
DASK_CONTAINER = "dask"
RESULTS_VOLUME = "results"
ADDON_NAMESPACE = "kube-system"

# On the head's Deployment, as JSON. Pods come and go, and a change here restarts none.
RUN_ANNOTATION = "daskup/run"  # When the cluster was started, and its limits.
STATE_ANNOTATION = "daskup/state"  # The head's NodeState.
ENDING_ANNOTATION = "daskup/ending"  # The NodeState of whoever stopped the cluster.
# On the workers' Deployment, which is read less often. It holds files such as logs/head/agent.log.
# Release 0.1.0 also left scripts' output there, as jobs/ID/stdout.
KEPT_ANNOTATION = "daskup/kept"
# On the claim of the results volume, from the moment that a head has had a script.
USED_ANNOTATION = "daskup/used"


def pack_files(files: dict[str, bytes]) -> str:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return base64.b64encode(buffer.getvalue()).decode()


def unpack_files(text: str | None) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(base64.b64decode(text or ""))) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    except (ValueError, zipfile.BadZipFile):
        return {}


@dataclass(frozen=True)
class Names:
    namespace: str
    cluster: str

    def of(self, part: str) -> str:
        return f"{self.cluster}-{part}"

    @property
    def head(self) -> str:
        return self.of("head")

    @property
    def workers(self) -> str:
        return self.of("worker")

    @property
    def files(self) -> str:
        return self.of("files")

    @property
    def results(self) -> str:
        return self.of("results")

    @property
    def results_path(self) -> str:
        return self.path(f"persistentvolumeclaims/{self.results}")

    def labels(self, component: str | None = None) -> dict[str, str]:
        ours = {NAME_LABEL: "daskup", INSTANCE_LABEL: self.cluster}
        return ours | ({COMPONENT_LABEL: component} if component else {})

    def selector(self, *components: str) -> str:
        return f"{INSTANCE_LABEL}={self.cluster},{COMPONENT_LABEL} in ({','.join(components)})"

    def deployment_path(self, name: str) -> str:
        return f"/apis/apps/v1/namespaces/{self.namespace}/deployments/{name}"

    def path(self, plural: str) -> str:
        return f"/api/v1/namespaces/{self.namespace}/{plural}"
