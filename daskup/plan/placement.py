"""What a target decides about a node."""

from dataclasses import dataclass, field

from daskup.settings.hardware import GpuModel


@dataclass(frozen=True)
class Endpoints:
    """Where the head listens, as the cluster's own nodes see it."""

    host: str
    # Text is a placeholder, for the node to fill in.
    scheduler_port: int | str
    dashboard_port: int | str
    ucx_port: int | str
    # Whether the host is a Kubernetes Service, which leads to these ports and no others.
    is_service: bool = field(default=False, kw_only=True)

    @property
    def scheduler_address(self) -> str:
        return f"tls://{self.host}:{self.scheduler_port}"

    def inner_address(self, transport: str) -> str:
        return f"ucx://{self.host}:{self.ucx_port}" if transport == "ucx" else self.scheduler_address


@dataclass(frozen=True)
class Placement:
    folder: str
    is_head: bool
    head: Endpoints
    workers: int
    cluster_workers: int
    # None leaves a placeholder.
    cores: int | None
    host_memory: int | None
    # The smallest of the node's GPUs, or None for CPU workers.
    gpu: GpuModel | None = None
    # CUDA_VISIBLE_DEVICES for the workers and for the head's other processes. None keeps the node's own.
    worker_devices: str | None = None
    head_devices: str | None = None
    # None lets Dask pick the address that routes to the head.
    bind_host: str | None = None
    dashboard_host: str = "127.0.0.1"
    # Where the head copies its jobs. None where its own folder outlasts it.
    results: str | None = None
    # The workers of each further node, and of all nodes that must stay. None stands for `workers`.
    node_workers: int | None = None
    fixed_workers: int | None = None
    # See `Limits`.
    price_factors: tuple[float, ...] = ()
    # The further nodes that may run on this very machine, with one worker each: their `worker_devices`.
    neighbours: tuple[str | None, ...] = ()
