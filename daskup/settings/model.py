"""The keys of the `daskup` namespace."""

from typing import Annotated, Any

from pydantic import Field, PlainValidator

from daskup.settings.aws import AwsSettings
from daskup.settings.gateway import GatewaySettings
from daskup.settings.gke import GkeSettings
from daskup.settings.jupyterhub import JupyterHubSettings
from daskup.settings.kubernetes import KubernetesSettings
from daskup.settings.passthrough import env_text, parse_dask_config, parse_map
from daskup.settings.section import Section
from daskup.settings.slurm import SlurmSettings
from daskup.settings.values import NEVER, Count, Duration, Flag, Image, Packages, one_of
from daskup.settings.worker_options import WorkerOptions

TARGETS = ("local", "aws", "gke", "kubernetes", "slurm")
KUBERNETES_TARGETS = ("gke", "kubernetes")
_CONTAINER_TARGETS = ("aws", *KUBERNETES_TARGETS)
TARGETS_OF_SETTING = {
    "image": _CONTAINER_TARGETS,
    "packages": _CONTAINER_TARGETS,
    "aws": ("aws",),
    "gke": ("gke",),
    "slurm": ("slurm",),
    **dict.fromkeys(("kubernetes", "gateway", "jupyterhub", "max_gpus"), KUBERNETES_TARGETS),
}

Map = Annotated[dict[str, Any], PlainValidator(parse_map)]


class Settings(Section):
    """None means the target's default; the properties below fill it in."""

    target: Annotated[str, PlainValidator(one_of(*TARGETS))] = "local"
    workers: Count | None = None
    gpu: Annotated[str, PlainValidator(one_of("required", "none", "auto"))] | None = None
    image: Image | None = None
    packages: Packages | None = None
    env: Map = Field(default_factory=dict, repr=False)
    idle_timeout: Duration | None = None
    max_lifetime: Duration | None = None
    start_timeout: Duration | None = None
    transport: Annotated[str, PlainValidator(one_of("tls", "ucx"))] = "tls"
    allow_unauthenticated_ucx: Flag = False
    worker_options: WorkerOptions = WorkerOptions()
    dask: Annotated[dict[str, Any], PlainValidator(parse_dask_config)] = Field(default_factory=dict)
    warm_up: Flag | None = None
    preflight: Flag = True
    verify: Flag = True
    max_gpus: Count | None = None
    aws: AwsSettings = AwsSettings()
    gke: GkeSettings = GkeSettings()
    kubernetes: KubernetesSettings = KubernetesSettings()
    slurm: SlurmSettings = SlurmSettings()
    gateway: GatewaySettings = GatewaySettings()
    jupyterhub: JupyterHubSettings = JupyterHubSettings()

    @property
    def is_for_team(self) -> bool:
        return self.gateway.enabled or self.jupyterhub.enabled

    @property
    def images(self) -> list[str]:
        """All that the settings name."""
        named = (self.image, *self.gateway.images.values(), self.jupyterhub.image)
        return list(dict.fromkeys(filter(None, named)))

    @property
    def is_local(self) -> bool:
        return self.target == "local"

    @property
    def gpu_mode(self) -> str:
        return self.gpu or ("auto" if self.is_local else "required")

    @property
    def variables(self) -> dict[str, str]:
        return {name: env_text(value) for name, value in self.env.items()}

    @property
    def idle_seconds(self) -> float:
        return self.idle_timeout or (NEVER if self.is_local else 30 * 60)

    @property
    def lifetime_seconds(self) -> float:
        return self.max_lifetime or (NEVER if self.is_local else 12 * 3600)

    @property
    def start_seconds(self) -> float:
        # On GKE a start includes new nodes, their driver and the image's pull.
        return self.start_timeout or 60 * {"local": 3, "gke": 25}.get(self.target, 15)
