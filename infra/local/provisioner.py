"""A claim on a folder and ports, and the head that runs there."""

import sys
from pathlib import Path

import pulumi

from daskup.backends.local.machine import LOOPBACK, run_preflight
from daskup.infra import plan_properties, providers
from daskup.infra.certificates import files_for_node
from daskup.infra.provisioner import Deployment, Request, expectations
from daskup.infra.resources import OwnResource
from daskup.node.archive import archive_digest
from daskup.node.software import installed_versions
from daskup.plan import Endpoints, plan_node
from daskup.settings.model import Settings
from daskup.settings.parse import Findings


class LocalClaim(OwnResource, module="daskup", name="LocalClaim"):
    kept_by = providers.LocalClaimProvider
    computed = ("folder", "ports")
    folder: pulumi.Output[str]
    ports: pulumi.Output[list[float]]


class LocalHead(OwnResource, module="daskup", name="LocalHead"):
    kept_by = providers.LocalHeadProvider
    computed = ("run",)
    secrets = ("env", "tls")
    run: pulumi.Output[str]


class LocalProvisioner:
    def __init__(self, settings: Settings, findings: Findings) -> None:
        self._settings = settings
        self._machine = run_preflight(settings, findings)

    def describe(self) -> str:
        return self._machine.describe()

    def declare(self, request: Request) -> Deployment:
        claim = LocalClaim(
            f"{request.name}-claim", request.opts, label=f"{pulumi.get_project()}-{pulumi.get_stack()}"
        )
        endpoints = claim.ports.apply(lambda ports: Endpoints(LOOPBACK, *map(int, ports)))
        plan = pulumi.Output.all(claim.folder, endpoints).apply(
            lambda claimed: plan_node(self._settings, self._machine.placement(*claimed))
        )
        versions = installed_versions()
        properties = {
            "folder": claim.folder,
            # Projects link to their environment, and another checkout's link is no other Python.
            "python": str(Path(sys.executable).parent.resolve() / Path(sys.executable).name),
            "agent": archive_digest(),
            "software": versions,
            "tls": request.tls_files.apply(lambda files: files_for_node(files, is_head=True)),
            **plan_properties.from_plan(plan, request.late_env, request.has_secrets),
        }
        request = request.guarded(providers.LocalHeadProvider, properties, {"folder": claim.folder}, "")
        head = LocalHead(f"{request.name}-head", request.after_results, **properties, **request.job_policy)
        return Deployment(
            scheduler_address=endpoints.apply(lambda known: known.scheduler_address),
            dashboard_url=endpoints.apply(lambda known: f"http://{known.host}:{known.dashboard_port}/status"),
            locator=claim.folder.apply(lambda folder: {"folder": folder}),
            expected=expectations(
                self._settings, self._machine.workers, self._machine.smallest_gpu, versions
            ),
            run=head.run,
            store_resources=[claim],
        )


def preflight(
    settings: Settings, findings: Findings, _opts: pulumi.ResourceOptions | None
) -> LocalProvisioner:
    return LocalProvisioner(settings, findings)
