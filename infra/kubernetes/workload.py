"""Dask on a Kubernetes, as resources. Both Kubernetes targets end in this."""

import hashlib
import json
from dataclasses import asdict
from typing import Any

import pulumi

from daskup import release
from daskup.backends.kubernetes.access import Access
from daskup.backends.kubernetes.hub_settings import pod_ceiling
from daskup.backends.kubernetes.layout import DASHBOARD_PORT, SCHEDULER_PORT, Names
from daskup.infra import providers
from daskup.infra.certificates import files_for_node
from daskup.infra.kubernetes.context import KubernetesContext
from daskup.infra.kubernetes.dynamic import KubernetesFleet
from daskup.infra.kubernetes.hub import hub_costs, with_hub
from daskup.infra.provisioner import Deployment, Request, expectations
from daskup.k8s import surroundings
from daskup.k8s.hub.launch import HubSpec
from daskup.k8s.nodes import Node, digest_of
from daskup.k8s.site import Site
from daskup.k8s.templates import Manifest
from daskup.settings.model import Settings


def deploy_workload(
    request: Request, settings: Settings, site: Site, names: Names, context: KubernetesContext
) -> Deployment:
    nodes = [Node(settings, site, names, role) for role in ("head", "worker")]
    files = [_files_of(node, request) for node in nodes]
    deployments = [
        node.deployment(pulumi.Output.unsecret(own.apply(digest_of)))
        for node, own in zip(nodes, files, strict=True)
    ]
    templates = [each["spec"]["template"] for each in deployments]
    cluster = {
        "namespace": names.namespace,
        "cluster": names.cluster,
        "pods": pulumi.Output.json_dumps(templates, sort_keys=True).apply(_hash),
        "limits": json.dumps(asdict(nodes[0].plan.limits), sort_keys=True),
    }
    access = context.access.apply(Access.for_resources)
    way = {"namespace": names.namespace, "cluster": names.cluster, "access": access.apply(json.loads)}
    place = context.access.apply(lambda known: f"{known.server} {names.namespace}")
    request = request.guarded(providers.KubernetesFleetProvider, cluster, way, place)

    made: dict[str, pulumi.CustomResource] = {}
    paths: list[str] = []

    def make(part: str, manifest: Manifest, **options: Any) -> None:
        before = [made[each] for each in options.pop("after", ()) if each in made]
        made[part] = context.make(request, part, manifest, before, **options)
        paths.append(_path_of(manifest))

    if context.owns_namespace:
        make("namespace", surroundings.namespace(settings, names), retain_on_delete=context.keeps_namespace)
    around = {**surroundings.surroundings(settings, names, context.account_annotations), **context.addons}
    # In a namespace of the user's it would bind their other pods too.
    if site.gpu and (context.owns_namespace or settings.has_hub_or_gateway):
        around["quota"] = surroundings.quota(names, pod_ceiling(settings, site.workers))
    for part, manifest in around.items():
        make(part, manifest, after=["namespace", *(["role"] if part == "binding" else [])])
    surrounding = list(made.values())

    for node, own, deployment in zip(nodes, files, deployments, strict=True):
        make(f"{node.role}-secret", node.secret(own), after=["namespace"])
        make(
            node.role,
            deployment,
            after=[*around, f"{node.role}-secret"],
            ignore_changes=["spec.replicas"],
            # A refresh reads its annotations, in which pods leave logs and scripts' output.
            additional_secret_outputs=["metadata"],
        )

    fleet = KubernetesFleet(
        f"{request.name}-fleet",
        request.opts.merge(pulumi.ResourceOptions(depends_on=list(made.values()))),
        access=access,
        objects=paths,
        **cluster,
        **request.job_policy,
    )
    balancer = made.get("load-balancer")
    host = (
        vars(balancer)["status"].apply(_ingress_host)
        if balancer
        else f"{names.cluster}.{names.namespace}.svc"
    )
    address = pulumi.Output.concat("tls://", host, f":{SCHEDULER_PORT}") if site.workers else ""
    locator = {
        "access": context.access.apply(Access.shareable),
        "namespace": names.namespace,
        "cluster": names.cluster,
        "loadBalancer": bool(balancer),
        "hasAddons": bool(context.addons) or settings.kubernetes.device_plugin,
        "standingCosts": ", ".join(
            [*context.standing_costs, *(["the load balancer"] if balancer else []), *hub_costs(settings)]
        ),
    }
    versions = {} if settings.image or settings.packages else release.default_image_versions()
    standing = Deployment(
        scheduler_address=pulumi.Output.from_input(address),
        dashboard_url=pulumi.Output.from_input(
            f"http://127.0.0.1:{DASHBOARD_PORT}/status" if site.workers else ""
        ),
        locator=pulumi.Output.from_input(locator),
        expected=expectations(settings, site.workers, site.gpu, versions, context.bucket_url),
        run=fleet.run if site.workers else None,
        outputs={"namespace": pulumi.Output.from_input(names.namespace)},
    )
    if not settings.has_hub_or_gateway:
        return standing
    return with_hub(standing, request, HubSpec(settings, site, names), context, surrounding)


def _path_of(manifest: Manifest) -> str:
    version, metadata = manifest["apiVersion"], manifest["metadata"]
    plural = manifest["kind"].lower().replace("policy", "policie") + "s"
    place = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}{place}/{plural}/{metadata['name']}"


def _files_of(node: Node, request: Request) -> pulumi.Output[dict[str, str]]:
    both = pulumi.Output.all(request.tls_files, pulumi.Output.from_input(dict(request.late_env)))
    return pulumi.Output.secret(
        both.apply(lambda known: node.files(files_for_node(known[0], node.is_head), known[1]))
    )


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _ingress_host(status: dict[str, Any] | None) -> str:
    first: dict[str, str] = next(iter((status or {}).get("loadBalancer", {}).get("ingress", [])), {})
    return str(first.get("ip") or first.get("hostname") or "")
