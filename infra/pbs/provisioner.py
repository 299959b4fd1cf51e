"""Puts a cluster on PBS together."""

import re
from collections.abc import Sequence

import pulumi

from daskup.backends.batch.request import JobRequest
from daskup.backends.pbs.request import job_request
from daskup.infra.batch.checks import Site, size_of
from daskup.infra.batch.provisioner import BatchProvisioner, Claim, Job
from daskup.infra.pbs import providers
from daskup.infra.pbs.preflight import run_preflight, section_of, sized
from daskup.settings.model import Settings
from daskup.settings.parse import Findings


class PbsClaim(Claim, module="daskup", name="PbsClaim"):
    kept_by = providers.Reservation


class PbsJob(Job, module="daskup", name="PbsJob"):
    kept_by = providers.Cluster


class PbsProvisioner(BatchProvisioner):
    CLAIM, JOB = PbsClaim, PbsJob

    def __init__(self, settings: Settings, site: Site) -> None:
        self._pbs = section = section_of(settings)
        super().__init__(
            settings, section, site, f"queue {section.queue}" if section.queue else "the default queue"
        )

    def _request_for(self, site: Site, seconds: float) -> JobRequest:
        return job_request(self._pbs, site.nodes, site.request.gpus, seconds, site.request.interface)

    def _as_submitted(self, command: Sequence[str]) -> Site | None:
        """Any other change of the settings needs a new job anyway."""
        select = rf"(?m)^select=(\d+):.*:{re.escape(self._pbs.gpu_resource)}=(\d+)\b"
        if not (match := re.search(select, "\n".join(command))):
            return None
        nodes, gpus = map(int, match.groups())
        earlier = sized(self._given, gpus, self._site.seconds)
        is_same_queue = not self._pbs.queue or self._pbs.queue in command
        return earlier if is_same_queue and size_of(self._given, gpus) == (nodes, nodes * gpus) else None


def preflight(
    settings: Settings, findings: Findings, _opts: pulumi.ResourceOptions | None
) -> PbsProvisioner | None:
    found = run_preflight(settings, findings)
    return PbsProvisioner(settings, found) if found else None
