"""Puts a cluster on the user's machines together: a claim on their folders, and what runs there."""

import json
from dataclasses import asdict
from typing import Any

import pulumi

from daskup.backends.ssh.backend import Role
from daskup.infra import plan_properties
from daskup.infra.awaited import unknown
from daskup.infra.certificates import files_for_node
from daskup.infra.provisioner import Deployment, Request, expectations
from daskup.infra.resources import OwnResource, unique_name
from daskup.infra.ssh import providers
from daskup.infra.ssh.preflight import LOOPBACK, Site, run_preflight, section_of
from daskup.node.archive import archive_digest
from daskup.node.placeholders import placeholder
from daskup.node.spec import NodePlan
from daskup.plan import Endpoints, Placement, plan_node
from daskup.settings.hardware import ANY_GPU
from daskup.settings.model import Settings
from daskup.settings.parse import Findings
from daskup.settings.scaling import describe_workers
from daskup.settings.values import UNKNOWN


class SshClaim(OwnResource, module="daskup", name="SshClaim"):
    kept_by = providers.Reservation


class SshCluster(OwnResource, module="daskup", name="SshCluster"):
    kept_by = providers.Cluster
    computed = ("run",)
    secrets = ("tls", "head-env", "node-env")
    run: pulumi.Output[str]


class SshProvisioner:
    def __init__(self, settings: Settings, site: Site) -> None:
        self._section, self._site = section_of(settings), site
        self._settings = settings
        self._gpu = None if settings.gpu_mode == "none" else ANY_GPU

    def describe(self) -> str:
        workers = describe_workers(self._settings, self._site.workers)
        return "\n".join([f"{workers}, with {'cudf' if self._gpu else 'pandas'}.", *self._site.notes])

    def declare(self, request: Request) -> Deployment:
        names, site = self._section.hosts, self._site
        label = unique_name(request.name, request.opts, label_length=28)
        folder = f"{self._section.directory.rstrip('/')}/{label}"
        is_known = UNKNOWN not in names
        head, others = (names[0], list(names[1:])) if is_known else (unknown(), unknown())
        place = {"head": head, "others": others, "folder": folder}
        locator = {
            "hosts": list(names) if is_known else unknown(),
            "folder": folder,
            "standingCosts": "any host that is rented, since daskup cannot end its bill",
        }
        properties = place | self._properties(request)
        request = request.guarded(
            providers.Cluster, properties, locator, pulumi.Output.concat(head, " ", folder)
        )
        claim = SshClaim(f"{request.name}-claim", request.opts, **place)
        cluster = None
        if site.workers:
            cluster = SshCluster(
                f"{request.name}-hosts", request.after_results, **properties, **request.job_policy
            )
        nothing: pulumi.Output[str] = pulumi.Output.from_input("")
        return Deployment(
            scheduler_address=nothing,
            dashboard_url=nothing,
            locator=pulumi.Output.from_input(locator),
            expected=expectations(self._settings, site.workers, self._gpu, {}),
            run=cluster.run if cluster else None,
            store_resources=[claim],
            store=pulumi.Output.concat(head, " ", folder),
        )

    def _properties(self, request: Request) -> dict[str, Any]:
        site = self._site
        head, *others = map(self._plan, range(len(site.devices)))
        plans: dict[str, pulumi.Output[str]] = {}
        for role, plan in (("head", head), ("node", others[0] if others else head)):
            known: pulumi.Output[NodePlan] = pulumi.Output.from_input(plan)
            plans |= plan_properties.from_plan(known, request.late_env, request.has_secrets, f"{role}-")
        roles = [
            Role(
                # On a single host, other counts restart only the workers.
                workers=workers if others else 0,
                is_further=place >= site.shares.first_further,
                environment=environment,
            ).model_dump()
            for place, (workers, environment) in enumerate(
                zip(site.shares.workers, site.environments, strict=True)
            )
        ]
        texts = {
            "commands": json.dumps([plan.workers and asdict(plan.workers) for plan in others]),
            "setup": json.dumps(self._section.setup),
        }
        return {
            "nodes": int(bool(site.workers)),
            "agent": archive_digest(),
            "roles": json.dumps(roles),
            "tls": request.tls_files.apply(lambda files: files_for_node(files, is_head=True)),
            **{
                key: pulumi.Output.secret(text) if request.has_secrets else text
                for key, text in texts.items()
            },
            **plans,
        }

    def _plan(self, place: int) -> NodePlan:
        site, is_alone = self._site, len(self._site.devices) == 1
        workers, devices = site.shares.workers[place], site.devices[place]
        most = self._settings.most_workers(site.workers) if is_alone else workers
        placement = Placement(
            folder=placeholder("folder"),
            is_head=not place,
            head=Endpoints(
                site.head_address, *map(placeholder, ("scheduler_port", "dashboard_port", "ucx_port"))
            ),
            workers=workers,
            cluster_workers=site.workers,
            cores=None,
            host_memory=None,
            gpu=self._gpu,
            worker_devices=",".join(devices[:workers]) or None,
            bind_host=LOOPBACK if is_alone else None,
            node_workers=site.shares.node_workers,
            fixed_workers=site.shares.fixed_workers,
            neighbours=tuple(devices[workers:most]) or (None,) * (most - workers),
        )
        return plan_node(self._settings, placement)


def preflight(
    settings: Settings, findings: Findings, _opts: pulumi.ResourceOptions | None
) -> SshProvisioner | None:
    found = run_preflight(settings, findings)
    return SshProvisioner(settings, found) if found else None
