"""What passes between `DaskCluster` and a target's resources."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import pulumi

from daskup.record import Expectations
from daskup.settings import Settings
from daskup.settings.hardware import GpuModel, spills_cudf


@dataclass(frozen=True)
class Request:
    name: str
    # By file name: ca.crt, and a .crt and a .key for scheduler, worker and client.
    tls_files: pulumi.Output[dict[str, str]]
    # Variables whose values come from other resources.
    late_env: Mapping[str, pulumi.Output[Any]]
    # Whether a setting other than `env`, which always is, was given as a secret.
    has_secrets: bool
    opts: pulumi.ResourceOptions


@dataclass(frozen=True)
class Deployment:
    scheduler_address: pulumi.Output[str]
    dashboard_url: pulumi.Output[str]
    locator: pulumi.Output[dict[str, Any]]
    expected: Expectations
    # Changes whenever workers start anew, so that they are proven again.
    # None where nothing runs.
    run: pulumi.Output[str] | None
    # What the deployer's own wait needs beyond the locator, and the record must not hold.
    private_locator: Mapping[str, Any] = field(default_factory=dict)
    outputs: Mapping[str, pulumi.Output[Any]] = field(default_factory=dict)
    # The record's `gateway` and `hub`, and what changes whenever either is installed anew.
    team: Mapping[str, pulumi.Output[Any]] = field(default_factory=dict)
    team_run: pulumi.Output[str] | None = None


class Blueprint(Protocol):
    def describe(self) -> str: ...

    def deploy(self, request: Request) -> Deployment: ...


def expectations(
    settings: Settings,
    workers: int,
    gpu: GpuModel | None,
    versions: dict[str, str],
    bucket: str | None = None,
) -> Expectations:
    if gpu is None:
        return Expectations(workers=workers, engine="pandas", versions=versions, bucket=bucket)
    options = settings.worker_options
    return Expectations(
        workers=workers,
        engine="cudf",
        versions=versions,
        bucket=bucket,
        allocator=options.allocator,
        pool_size=options.rmm_pool_size,
        cudf_spill=spills_cudf(options, gpu),
    )
