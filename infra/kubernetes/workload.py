"""Dask on a Kubernetes, as resources. Both Kubernetes targets end in this."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import pulumi

from daskup import release
from daskup.infra.certificates import files_for_node
from daskup.infra.deployment import Deployment, Request, expectations
from daskup.infra.kubernetes.dynamic import KubernetesFleet
from daskup.k8s import surroundings
from daskup.k8s.nodes import Node, digest_of
from daskup.k8s.site import Site
from daskup.k8s.templates import Manifest
from daskup.settings import Settings
from daskup.targets.kubernetes.access import Access
from daskup.targets.kubernetes.layout import DASHBOARD_PORT, SCHEDULER_PORT, Names

# Otherwise Pulumi deletes and makes these anew for every change in their data.
PROVIDER_OPTIONS = {"enable_config_map_mutable": True, "enable_secret_mutable": True}


@dataclass(frozen=True)
class Ground:
    """The Kubernetes that the workload stands on."""

    provider: pulumi.ProviderResource
    access: pulumi.Output[Access]
    owns_namespace: bool
    # Made before the workload, and removed after it.
    foundations: Sequence[pulumi.Resource] = ()
    account_annotations: Mapping[str, object] = field(default_factory=dict)
    addons: Mapping[str, Manifest] = field(default_factory=dict)
    standing_costs: Sequence[str] = ()
    bucket_url: str | None = None


def deploy_workload(
    request: Request, settings: Settings, site: Site, names: Names, ground: Ground
) -> Deployment:
    made: dict[str, pulumi.CustomResource] = {}
    paths: list[str] = []

    def make(part: str, manifest: Manifest, **options: Any) -> None:
        before = [*ground.foundations, *(made[each] for each in options.pop("after", ()) if each in made)]
        opts = pulumi.ResourceOptions(provider=ground.provider, depends_on=before, **options)
        made[part] = _resource(f"{request.name}-{part}", manifest, request.opts.merge(opts))
        paths.append(_path_of(manifest))

    if ground.owns_namespace:
        make("namespace", surroundings.namespace(names))
    around = {**surroundings.surroundings(settings, names, ground.account_annotations), **ground.addons}
    for part, manifest in around.items():
        make(part, manifest, after=["namespace", *(["role"] if part == "binding" else [])])

    nodes = [Node(settings, site, names, role) for role in ("head", "worker")]
    templates = []
    for node in nodes:
        files = _files_of(node, request)
        make(f"{node.role}-secret", node.secret(files), after=["namespace"])
        deployment = node.deployment(pulumi.Output.unsecret(files.apply(digest_of)))
        make(node.role, deployment, after=[*around, f"{node.role}-secret"], ignore_changes=["spec.replicas"])
        templates.append(deployment["spec"]["template"])

    fleet = KubernetesFleet(
        f"{request.name}-fleet",
        request.opts.merge(pulumi.ResourceOptions(depends_on=list(made.values()))),
        access=ground.access.apply(Access.for_resources),
        namespace=names.namespace,
        cluster=names.cluster,
        objects=paths,
        pods=pulumi.Output.json_dumps(templates, sort_keys=True).apply(_hash),
        limits=json.dumps(asdict(nodes[0].plan.limits), sort_keys=True),
    )
    balancer = made.get("load-balancer")
    host = (
        vars(balancer)["status"].apply(_ingress_host)
        if balancer
        else f"{names.cluster}.{names.namespace}.svc"
    )
    address = pulumi.Output.concat("tls://", host, f":{SCHEDULER_PORT}") if site.workers else ""
    locator = {
        "access": ground.access.apply(Access.shareable),
        "namespace": names.namespace,
        "cluster": names.cluster,
        "loadBalancer": bool(balancer),
        "hasAddons": bool(ground.addons) or settings.kubernetes.device_plugin,
        "standingCosts": ", ".join([*ground.standing_costs, *(["the load balancer"] if balancer else [])]),
    }
    versions = {} if settings.image or settings.packages else release.default_image_versions()
    return Deployment(
        scheduler_address=pulumi.Output.from_input(address),
        dashboard_url=pulumi.Output.from_input(
            f"http://127.0.0.1:{DASHBOARD_PORT}/status" if site.workers else ""
        ),
        locator=pulumi.Output.from_input(locator),
        expected=expectations(settings, site.workers, site.gpu, versions, ground.bucket_url),
        run=fleet.run if site.workers else None,
        outputs={"namespace": pulumi.Output.from_input(names.namespace)},
    )


def _resource(name: str, manifest: Manifest, opts: pulumi.ResourceOptions) -> pulumi.CustomResource:
    """By its type token. The SDK's classes would add a second of imports, and nothing else."""
    version = manifest["apiVersion"]
    kind = f"kubernetes:{version if '/' in version else f'core/{version}'}:{manifest['kind']}"
    if manifest["kind"] == "Secret":
        opts = opts.merge(pulumi.ResourceOptions(additional_secret_outputs=["data", "stringData"]))
    return pulumi.CustomResource(kind, name, {**manifest, "status": None}, opts)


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
