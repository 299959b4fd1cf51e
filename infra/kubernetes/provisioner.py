"""Puts a cluster on the user's Kubernetes together."""

from dataclasses import replace
from typing import Any

import pulumi
import pulumi_kubernetes

from daskup.backends.kubernetes.access import Access
from daskup.backends.kubernetes.api import Api, ApiError
from daskup.backends.kubernetes.hub import Notebooks
from daskup.backends.kubernetes.layout import Names
from daskup.infra.awaited import unknown
from daskup.infra.kubernetes.context import PROVIDER_OPTIONS, KubernetesContext
from daskup.infra.kubernetes.dynamic import KubernetesClaim
from daskup.infra.kubernetes.hub_preflight import describe_hub
from daskup.infra.kubernetes.preflight import Preflight, run_preflight
from daskup.infra.kubernetes.workload import deploy_workload
from daskup.infra.provisioner import Deployment, Request
from daskup.infra.resources import unique_name
from daskup.settings.model import Settings
from daskup.settings.parse import Findings


class KubernetesProvisioner:
    def __init__(self, settings: Settings, preflight: Preflight) -> None:
        self._settings = settings
        self._preflight = preflight

    def describe(self) -> str:
        access, site = self._preflight.access, self._preflight.site
        where = f" at {access.server} (context {access.context or 'of this pod'})" if access else ""
        workers = f"{site.workers} workers with {'cudf' if site.gpu else 'pandas'}"
        return " ".join([f"{workers}, on the Kubernetes{where}.", *describe_hub(self._settings, site)])

    def declare(self, request: Request) -> Deployment:
        known, section = self._preflight.access, self._settings.kubernetes
        cluster = unique_name(request.name, request.opts, label_length=28)
        names = Names(section.namespace or cluster, cluster)
        access = pulumi.Output.from_input(known) if known else unknown()
        claim = KubernetesClaim(
            f"{request.name}-claim",
            request.opts,
            access=access.apply(Access.for_resources),
            namespace=section.namespace or "",
            followsCurrentContext=self._preflight.follows_current_context,
        )
        provider = self._preflight.provider or pulumi_kubernetes.Provider(
            f"{request.name}-kubernetes",
            opts=request.opts.merge(pulumi.ResourceOptions(depends_on=[claim])),
            **_provider_settings(known),
            **PROVIDER_OPTIONS,
        )
        context = KubernetesContext(
            provider,
            access,
            owns_namespace=not section.namespace,
            keeps_namespace=not section.namespace and self._keeps_homes(names),
            foundations=[claim],
        )
        deployment = deploy_workload(request, self._settings, self._preflight.site, names, context)
        if not (known and known.content):
            return deployment
        return replace(
            deployment,
            private_locator={"access": known.model_dump(mode="json")},
            outputs={**deployment.outputs, "kubeconfig": pulumi.Output.secret(known.content)},
        )

    def _keeps_homes(self, names: Names) -> bool:
        hub, access = self._settings.jupyterhub, self._preflight.access
        if hub.enabled or hub.delete_homes or not access:
            return hub.enabled and not hub.delete_homes
        try:  # A hub that was turned off has left them.
            return bool(Notebooks(Api(access), names).homes())
        except ApiError as error:
            return error.status != 403


def _provider_settings(access: Access | None) -> dict[str, Any]:
    if access is None:
        return {"kubeconfig": unknown()}
    # Given an empty one, Pulumi follows kubectl's rules. Given none, it stores this machine's KUBECONFIG.
    path = access.files[0] if access.is_named else ""
    return {
        "kubeconfig": pulumi.Output.secret(access.content) if access.content else path,
        "context": access.context,
        # So that a colleague's kubeconfig, or a new token, replaces nothing.
        "cluster_identifier": access.server,
    }


def preflight(
    settings: Settings, findings: Findings, opts: pulumi.ResourceOptions | None
) -> KubernetesProvisioner | None:
    found = run_preflight(settings, opts, findings)
    return KubernetesProvisioner(settings, found) if found else None
