"""Puts a cluster on Slurm together."""

from collections.abc import Sequence

import pulumi

from daskup.backends.batch.request import JobRequest
from daskup.backends.slurm.request import job_request, options_in
from daskup.infra import providers
from daskup.infra.batch.checks import Site
from daskup.infra.batch.provisioner import BatchProvisioner, Claim, Job
from daskup.infra.slurm.preflight import as_submitted, run_preflight
from daskup.settings.model import Settings
from daskup.settings.parse import Findings


class SlurmClaim(Claim, module="daskup", name="SlurmClaim"):
    kept_by = providers.SlurmClaimProvider


class SlurmJob(Job, module="daskup", name="SlurmJob"):
    kept_by = providers.SlurmJobProvider


class SlurmProvisioner(BatchProvisioner):
    CLAIM, JOB = SlurmClaim, SlurmJob

    def __init__(self, settings: Settings, site: Site) -> None:
        name = settings.slurm.partition
        super().__init__(
            settings, settings.slurm, site, f"partition {name}" if name else "the default partition"
        )

    def _request_for(self, site: Site, seconds: float) -> JobRequest:
        return job_request(self._given.slurm, site.nodes, site.request.gpus, seconds, site.request.interface)

    def _as_submitted(self, command: Sequence[str]) -> Site | None:
        return as_submitted(self._given, self._site, options_in(command))


def preflight(
    settings: Settings, findings: Findings, _opts: pulumi.ResourceOptions | None
) -> SlurmProvisioner | None:
    found = run_preflight(settings, findings)
    return SlurmProvisioner(settings, found) if found else None
