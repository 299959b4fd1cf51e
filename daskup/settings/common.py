"""The keys of the `daskup` namespace that are no single target's. Their docstrings are docs/reference.md."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, PlainValidator

from daskup.backends.registry import DEFAULT_TARGET, TARGETS, target_named
from daskup.node.packages.guard import INDEX_VARIABLE
from daskup.settings.passthrough import env_text, parse_dask_config, parse_map
from daskup.settings.section import Section
from daskup.settings.values import NEVER, Count, Dollars, Duration, Flag, Image, IndexUrl, OneOf, Packages
from daskup.settings.worker_options import WorkerOptions

if TYPE_CHECKING:
    from daskup.backends.target import Target

Map = Annotated[dict[str, Any], PlainValidator(parse_map)]


class CommonSettings(Section):
    """None stands for the target's default, which the properties below fill in."""

    target: Annotated[str, PlainValidator(OneOf(*TARGETS))] = DEFAULT_TARGET
    workers: Count | None = None
    """Dask workers, one for each GPU. With 0, `local` runs only a scheduler, and the others nothing.
    Default: on `local` every GPU, or 2 on CPU, or 1 with `maxWorkers`; on `ssh` every GPU, or with
    `maxWorkers` the first host's (1 on a lone host); on `kubernetes` 1; else one node's worth."""
    max_workers: Count | None = None
    """Above `workers`, the cluster [grows and shrinks with the work](scaling.md). It also bounds
    `daskup scale`.
    Default: `workers`."""
    shrink_after: Duration | None = None
    """How long a node stays once the work no longer needs it.
    Default: `2m`."""
    gpu: Annotated[str, PlainValidator(OneOf("required", "none", "auto"))] | None = None
    """`auto` uses the GPUs if there are any (local only). `required` fails without one. `none` gives CPU
    workers and pandas.
    Default: `auto` on `local`, else `required`."""
    image: Image | None = None
    """The container image. Only on `aws`, `gke` and `kubernetes`.
    Default: RAPIDS' base image, for CUDA 12 and Python 3.13."""
    packages: Packages | None = None
    """pip requirements to add to it. They may not replace what RAPIDS depends on."""
    package_index: IndexUrl | None = Field(default=None, repr=False)
    """The URL of a private index, in place of pip's own, for `packages` and for
    [a job's packages](job-options.md#packages). Set it with `--secret` if it holds a password."""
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
    Default: `3m` on `local`, `5m` on `ssh`, `25m` on `gke`, else `15m`."""
    hourly_price: Dollars | None = None
    """What the whole cluster costs an hour, in US dollars, for `status`, receipts and `--max-cost`.
    Default: the list price on `aws` and `gke`, else none."""
    interrupt_jobs: Flag = False
    """Lets an `up` [end running jobs](usage.md#changing-a-running-cluster) where its change needs that."""
    keep_results: Flag = True
    """Whether `down` and `destroy` [keep results that were never fetched](scripts.md#kept-results)."""
    transport: Annotated[str, PlainValidator(OneOf("tls", "ucx"))] = "tls"
    """Between the cluster's own processes: `tls` or `ucx`. Clients always use TLS."""
    allow_unauthenticated_ucx: Flag = False
    """Needed for `ucx` on `local`, `ssh`, `slurm` and `pbs`, and for Polars on several GPUs there and on
    `kubernetes`. See [UCX](configuration.md#ucx)."""
    worker_options: WorkerOptions = WorkerOptions()
    """Dask-CUDA's own options. Sizes are for each worker. CPU workers use the first five, and ignore the
    rest with a warning."""
    dask: Annotated[dict[str, Any], PlainValidator(parse_dask_config)] = Field(default_factory=dict)
    """Dask config, nested or with dotted keys. It wins over daskup's defaults."""
    warm_up: Flag | None = None
    """Imports the libraries and compiles kernels before `up` returns.
    Default: `true` on GPUs."""
    preflight: Flag = True
    """Checks against a cloud account, a Kubernetes or a batch system. This machine is always checked."""
    verify: Flag = True
    """Whether `up` waits until every worker has computed a known answer."""

    @property
    def traits(self) -> "Target":
        return target_named(self.target)

    @property
    def gpu_mode(self) -> str:
        return self.gpu or ("auto" if self.traits.is_this_machine else "required")

    @property
    def variables(self) -> dict[str, str]:
        index = {INDEX_VARIABLE: self.package_index} if self.package_index else {}
        return {name: env_text(value) for name, value in self.env.items()} | index

    @property
    def idle_seconds(self) -> float:
        return self.idle_timeout or (NEVER if self.traits.is_this_machine else 30 * 60)

    @property
    def lifetime_seconds(self) -> float:
        return self.max_lifetime or (NEVER if self.traits.is_this_machine else 12 * 3600)

    @property
    def shrink_seconds(self) -> float:
        return self.shrink_after or 120

    def most_workers(self, workers: int) -> int:
        """`workers` is the setting with the target's default filled in. With none, nothing can grow."""
        return workers and max(workers, self.max_workers or 0)

    @property
    def start_seconds(self) -> float:
        return self.start_timeout or 60 * self.traits.start_minutes
