"""Names, labels, annotations and ports. A stored format. Pods import it too, so it needs only Python."""

import base64
import io
import zipfile
from dataclasses import dataclass

SCHEDULER_PORT = 8786
DASHBOARD_PORT = 8787
UCX_PORT = 8788

INSTANCE_LABEL = "app.kubernetes.io/instance"
COMPONENT_LABEL = "app.kubernetes.io/component"
DASK_CONTAINER = "dask"
ADDON_NAMESPACE = "kube-system"

# On the head's Deployment, as JSON. Pods come and go, and a change here restarts none.
RUN_ANNOTATION = "daskup/run"  # When the cluster was started, and its limits.
STATE_ANNOTATION = "daskup/state"  # The head's NodeState.
ENDING_ANNOTATION = "daskup/ending"  # The NodeState of whoever stopped the cluster.
# On the workers' Deployment, which is read less often: files like logs/head/agent.log and jobs/ID/stdout.
KEPT_ANNOTATION = "daskup/kept"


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

    def labels(self, component: str | None = None) -> dict[str, str]:
        ours = {"app.kubernetes.io/name": "daskup", INSTANCE_LABEL: self.cluster}
        return ours | ({COMPONENT_LABEL: component} if component else {})

    def selector(self, *components: str) -> str:
        return f"{INSTANCE_LABEL}={self.cluster},{COMPONENT_LABEL} in ({','.join(components)})"

    def deployment_path(self, name: str) -> str:
        return f"/apis/apps/v1/namespaces/{self.namespace}/deployments/{name}"

    def path(self, plural: str) -> str:
        return f"/api/v1/namespaces/{self.namespace}/{plural}"
