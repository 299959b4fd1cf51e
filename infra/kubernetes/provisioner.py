"""Puts a cluster on the user's Kubernetes together."""

import json
from dataclasses import replace
from typing import Any

import pulumi
import pulumi_kubernetes

from daskup.backends.kubernetes.access import Access
from daskup.backends.kubernetes.layout import Names
from daskup.infra.awaited import unknown
from daskup.infra.kubernetes.context import PROVIDER_OPTIONS, KubernetesContext
from daskup.infra.kubernetes.dynamic import KubernetesClaim, NamespaceCleanup
from daskup.infra.kubernetes.hub_preflight import describe_hub
from daskup.infra.kubernetes.preflight import Preflight, run_preflight
from daskup.infra.kubernetes.workload import Workload
from daskup.infra.provisioner import Deployment, Request
from daskup.infra.resources import unique_name
from daskup.settings.model import Settings
from daskup.settings.parse import Findings
from daskup.settings.scaling import describe_workers


class KubernetesProvisioner:
    def __init__(self, settings: Settings, preflight: Preflight) -> None:
        self._settings = settings
        self._preflight = preflight

    def describe(self) -> str:
        access, site = self._preflight.access, self._preflight.site
        where = f" at {access.server} (context {access.context or 'of this pod'})" if access else ""
        workers = f"{describe_workers(self._settings, site.workers)} with {'cudf' if site.gpu else 'pandas'}"
        size = self._settings.kubernetes.results_size
        results = f"Results go to a volume of {size}." if size else "Results go with the head's pod."
        lines = [f"{workers}, on the Kubernetes{where}.", *([results] if site.workers else [])]
        return " ".join([*lines, *describe_hub(self._settings, site)])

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
        workload = Workload(request, self._preflight.site, names)
        request = workload.guarded(
            {"access": access.apply(Access.for_resources).apply(json.loads)},
            access.apply(lambda each: each.server),
        )
        is_own = not section.namespace
        foundations = [claim, *([self._cleanup(request, names, access, claim)] if is_own else [])]
        context = KubernetesContext(
            provider, access, owns_namespace=is_own, retains_namespace=True, foundations=foundations
        )
        deployment = workload.deploy(request, context)
        if not known:
            return deployment
        kubeconfig = {"kubeconfig": pulumi.Output.secret(known.content)} if known.content else {}
        return replace(
            deployment,
            private_locator={"access": json.loads(known.for_resources())},
            outputs={**deployment.outputs, **kubeconfig},
        )

    def _cleanup(
        self, request: Request, names: Names, access: pulumi.Output[Access], after: pulumi.Resource
    ) -> pulumi.Resource:
        """It is made before the namespace, so `destroy` finds it even after a first `up` that failed."""
        return NamespaceCleanup(
            f"{request.name}-namespace-cleanup",
            request.opts.merge(pulumi.ResourceOptions(depends_on=[after])),
            access=access.apply(Access.for_resources),
            server=access.apply(lambda known: known.server),
            namespace=names.namespace,
            cluster=names.cluster,
            keepsHomes=not self._settings.jupyterhub.delete_homes,
        )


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
