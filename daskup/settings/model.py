"""The keys of the `daskup` namespace."""

from typing import Annotated, Any

from pydantic import Field, PlainValidator

from daskup.backends.aws.settings import AwsSettings
from daskup.backends.gke.settings import GkeSettings
from daskup.backends.kubernetes.gateway_settings import GatewaySettings
from daskup.backends.kubernetes.jupyterhub_settings import JupyterHubSettings
from daskup.backends.kubernetes.settings import KubernetesSettings
from daskup.backends.slurm.settings import SlurmSettings
from daskup.settings.passthrough import env_text, parse_dask_config, parse_map
from daskup.settings.section import Section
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
    """[`local`](local.md), [`aws`](aws.md), [`gke`](gke.md), [`kubernetes`](kubernetes.md) or
    [`slurm`](slurm.md)."""
    workers: Count | None = None
    """Dask workers, one for each GPU. With 0, `local` runs only a scheduler, and the others nothing.
    Default: on `local` every GPU, or 2 on CPU; on `kubernetes` 1; else one node's worth."""
    gpu: Annotated[str, PlainValidator(one_of("required", "none", "auto"))] | None = None
    """`auto` uses the GPUs if there are any (local only). `required` fails without one. `none` gives CPU
    workers and pandas.
    Default: `auto` on `local`, else `required`."""
    image: Image | None = None
    """The container image. Not on `local` or `slurm`.
    Default: RAPIDS' base image, for CUDA 12 and Python 3.13."""
    packages: Packages | None = None
    """pip requirements to add to it."""
    env: Map = Field(default_factory=dict, repr=False)
    """Variables for scheduler, workers and scripts. Always secret in Pulumi's state."""
    idle_timeout: Duration | None = None
    """Stop after this long with no running task or script. Open clients and stored results do not count.
    Default: `never` on `local`, else `30m`."""
    max_lifetime: Duration | None = None
    """Stop this long after the start, busy or not.
    Default: `never` on `local`, else `12h`."""
    start_timeout: Duration | None = None
    """Fail and stop if the workers have not all joined by then.
    Default: `3m` on `local`, `25m` on `gke`, else `15m`."""
    interrupt_jobs: Flag = False
    """Lets an `up` [end running jobs](usage.md#changing-a-running-cluster) where its change needs that."""
    keep_results: Flag = True
    """Whether `down` and `destroy` [keep results that were never fetched](scripts.md#kept-results)."""
    transport: Annotated[str, PlainValidator(one_of("tls", "ucx"))] = "tls"
    """Between the cluster's own processes: `tls` or `ucx`. Clients always use TLS."""
    allow_unauthenticated_ucx: Flag = False
    """Needed for `ucx` on `local` and `slurm`. See [UCX](configuration.md#ucx)."""
    worker_options: WorkerOptions = WorkerOptions()
    """Dask-CUDA's own options. Sizes are for each worker. CPU workers use the first five, and ignore the
    rest with a warning."""
    dask: Annotated[dict[str, Any], PlainValidator(parse_dask_config)] = Field(default_factory=dict)
    """Dask config, nested or with dotted keys. It wins over daskup's defaults."""
    warm_up: Flag | None = None
    """[Imports the libraries and compiles kernels](performance.md#warming-up) before `up` returns.
    Default: `true` on GPUs."""
    preflight: Flag = True
    """Checks against a cloud account, a Kubernetes or a Slurm. The local machine is always checked."""
    verify: Flag = True
    """Whether `up` waits until every worker has computed a known answer."""
    max_gpus: Count | None = None
    """On `gke`, the most GPUs that the pools may have. On both Kubernetes targets it is a quota on the
    namespace, unless that is yours and the stack has neither Gateway nor a hub.
    Default: `workers`, plus 4 with Gateway or the hub."""
    aws: AwsSettings = AwsSettings()
    """For [`target: aws`](aws.md). In a program of your own, any of these may be another resource's
    output."""
    gke: GkeSettings = GkeSettings()
    """For [`target: gke`](gke.md)."""
    kubernetes: KubernetesSettings = KubernetesSettings()
    """For [`target: kubernetes`](kubernetes.md), and except for `kubeconfig`, `context`, `serviceAccount`
    and `devicePlugin` also for `gke`."""
    slurm: SlurmSettings = SlurmSettings()
    """For [`target: slurm`](slurm.md)."""
    gateway: GatewaySettings = GatewaySettings()
    """[Dask Gateway](hub.md#gateway), on both Kubernetes targets."""
    jupyterhub: JupyterHubSettings = JupyterHubSettings()
    """[JupyterHub](hub.md#the-hub), on both Kubernetes targets."""

    @property
    def has_hub_or_gateway(self) -> bool:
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
