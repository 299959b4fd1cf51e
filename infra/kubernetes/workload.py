"""Dask on a Kubernetes, as resources. Both Kubernetes targets end in this."""

import hashlib
import json
from dataclasses import asdict
from typing import Any

import pulumi

from daskup import release
from daskup.infra.certificates import files_for_node
from daskup.infra.deployment import Deployment, Request, expectations
from daskup.infra.kubernetes.dynamic import KubernetesFleet
from daskup.infra.kubernetes.ground import Ground
from daskup.infra.kubernetes.team import team_costs, with_team
from daskup.k8s import surroundings
from daskup.k8s.nodes import Node, digest_of
from daskup.k8s.site import Site
from daskup.k8s.team.launch import Team
from daskup.k8s.templates import Manifest
from daskup.settings import Settings
from daskup.settings.team import pod_ceiling
from daskup.targets.kubernetes.access import Access
from daskup.targets.kubernetes.layout import DASHBOARD_PORT, SCHEDULER_PORT, Names


def deploy_workload(
    request: Request, settings: Settings, site: Site, names: Names, ground: Ground
) -> Deployment:
    made: dict[str, pulumi.CustomResource] = {}
    paths: list[str] = []

    def make(part: str, manifest: Manifest, **options: Any) -> None:
        before = [made[each] for each in options.pop("after", ()) if each in made]
        made[part] = ground.make(request, part, manifest, before, **options)
        paths.append(_path_of(manifest))

    if ground.owns_namespace:
        make("namespace", surroundings.namespace(settings, names), retain_on_delete=ground.keeps_namespace)
    around = {**surroundings.surroundings(settings, names, ground.account_annotations), **ground.addons}
    # In a namespace of the user's it would bind their other pods too.
    if site.gpu and (ground.owns_namespace or settings.is_for_team):
        around["quota"] = surroundings.quota(names, pod_ceiling(settings, site.workers))
    for part, manifest in around.items():
        make(part, manifest, after=["namespace", *(["role"] if part == "binding" else [])])
    surrounding = list(made.values())

    nodes = [Node(settings, site, names, role) for role in ("head", "worker")]
    templates = []
    for node in nodes:
        files = _files_of(node, request)
        make(f"{node.role}-secret", node.secret(files), after=["namespace"])
        deployment = node.deployment(pulumi.Output.unsecret(files.apply(digest_of)))
        make(
            node.role,
            deployment,
            after=[*around, f"{node.role}-secret"],
            ignore_changes=["spec.replicas"],
            # A refresh reads its annotations, in which pods leave logs and scripts' output.
            additional_secret_outputs=["metadata"],
        )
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
        "standingCosts": ", ".join(
            [*ground.standing_costs, *(["the load balancer"] if balancer else []), *team_costs(settings)]
        ),
    }
    versions = {} if settings.image or settings.packages else release.default_image_versions()
    standing = Deployment(
        scheduler_address=pulumi.Output.from_input(address),
        dashboard_url=pulumi.Output.from_input(
            f"http://127.0.0.1:{DASHBOARD_PORT}/status" if site.workers else ""
        ),
        locator=pulumi.Output.from_input(locator),
        expected=expectations(settings, site.workers, site.gpu, versions, ground.bucket_url),
        run=fleet.run if site.workers else None,
        outputs={"namespace": pulumi.Output.from_input(names.namespace)},
    )
    if not settings.is_for_team:
        return standing
    return with_team(standing, request, Team(settings, site, names), ground, surrounding)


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
