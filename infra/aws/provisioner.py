"""Puts a cluster on AWS together."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pulumi
from pulumi_aws import ec2, s3

from daskup import release
from daskup.ami.recipe import BAKED_IMAGE
from daskup.ami.user_data import NODE_FOLDER, render_user_data
from daskup.backends.aws.layout import DASHBOARD_PORT, HEAD_IP, SCHEDULER_PORT, UCX_PORT, Names
from daskup.backends.aws.machines import InstanceType
from daskup.backends.aws.roles import Statement
from daskup.backends.aws.scaling_groups import build_host_archive
from daskup.infra import plan_properties, providers
from daskup.infra.aws import groups, rights
from daskup.infra.aws.bake import BAKED_DISK_GIB, provide_ami
from daskup.infra.aws.cloudprovider import ec2_cluster_kwargs
from daskup.infra.aws.dynamic import AwsFleet, AwsSweeper
from daskup.infra.aws.network import Network, build_network
from daskup.infra.aws.preflight import Site, run_preflight
from daskup.infra.aws.profiles import instance_profile, rights_findings
from daskup.infra.aws.provider_settings import identity_of
from daskup.infra.aws.scope import Scope, after
from daskup.infra.certificates import files_of_node
from daskup.infra.provisioner import Deployment, Request, expectations
from daskup.infra.resources import unique_name
from daskup.node.archive import archive_digest
from daskup.node.placeholders import placeholder
from daskup.node.spec import NodePlan
from daskup.plan import Endpoints, Placement, plan_node
from daskup.settings.hardware import ANY_GPU
from daskup.settings.model import Settings
from daskup.settings.parse import Findings
from daskup.settings.values import NEVER, PREFER

_LABEL_LENGTH = 28


class AwsProvisioner:
    def __init__(self, settings: Settings, site: Site) -> None:
        self._settings = settings
        self._site = site
        self.hourly_price = site.hourly_price
        self._source_image = settings.image or release.default_image()
        # On a given AMI, a named image is run as it is, and pulled if the AMI lacks it.
        self._image = settings.image if settings.aws.ami and settings.image else BAKED_IMAGE

    def describe(self) -> str:
        return "\n".join(self._site.notes)

    def check_rights(self, findings: Findings) -> None:
        """Rights name the cluster, whose token comes later. A company's policy cannot know it either."""
        label = re.sub(r"[^a-z0-9]+", "-", f"{pulumi.get_project()}-{pulumi.get_stack()}".lower())
        names = Names(f"daskup-{label[:_LABEL_LENGTH].strip('-')}-{'0' * 10}")
        scope = Scope("", names, self._site, self._settings.aws, pulumi.ResourceOptions())
        found = rights_findings(scope, self._node_rights(scope), self._settings.preflight)
        findings.add(found.problems)
        findings.warnings += found.warnings

    def _node_rights(self, scope: Scope) -> list[Statement]:
        return rights.node_statements(scope, self._source_image if self._settings.aws.ami else None)

    def declare(self, request: Request) -> Deployment:
        settings, site, aws = self._settings, self._site, self._settings.aws
        names = Names(unique_name(request.name, request.opts, label_length=_LABEL_LENGTH))
        request = self._guarded(request, names)
        scope = Scope(request.name, names, site, aws, request.opts)
        network = build_network(scope)
        # `Results` deletes the bucket, or keeps it. It comes first, so that no failed `up` leaves a bucket
        # without it. S3 blocks public access and encrypts by default.
        retained = request.after_results.merge(pulumi.ResourceOptions(retain_on_delete=True))
        bucket = scope.tagged(s3.Bucket, "bucket", retained, bucket=scope.names.bucket, force_destroy=True)
        address = groups.head_address(scope, network) if site.nodes else None
        machines = self._machines(scope, network, bucket, address)

        host: pulumi.Output[str] = pulumi.Output.from_input("")
        run, found_address = None, {}
        if address:
            host = (
                address.public.public_ip
                if address.public and aws.allowed_cidrs
                else address.interface.private_ip
            )
            fleet = self._start(scope, request, network, machines, address)
            run = fleet.run
            if network.fallbacks and not aws.allowed_cidrs:
                ips = pulumi.Output.all(vars(fleet)["headIp"], host)
                found_address["schedulerAddress"] = ips.apply(
                    lambda ip: f"tls://{ip[0] or ip[1]}:{SCHEDULER_PORT}"
                )
        dashboard = host if aws.allowed_cidrs else host.apply(lambda known: known and "127.0.0.1")
        locator = {
            "account": site.account.caller["Account"],
            "cluster": scope.names.cluster,
            "identity": site.account.identity.shareable(),
            "directHost": host if aws.allowed_cidrs else None,
            "standingCosts": self._standing_costs(),
            "hourlyPrice": site.hourly_price,
            **({"kmsKey": scope.key_arn} if site.key_arn else {}),
        }
        versions = {} if settings.image or settings.packages or aws.ami else release.default_image_versions()
        writable = (f"s3://{grant.path}" for grant in aws.buckets if grant.writable)
        kwargs = ec2_cluster_kwargs(
            scope, settings, network, machines, self._image, self._placement(False, site.kinds[:1])
        )
        outputs = {
            "securityGroupId": network.security_group_id,
            "subnetId": network.subnet_id,
            "amiId": machines.ami,
            "instanceProfile": machines.profile.name,
            "bucket": bucket.bucket,
            "ec2ClusterKwargs": kwargs,
            **found_address,
        }
        return Deployment(
            scheduler_address=host.apply(lambda known: known and f"tls://{known}:{SCHEDULER_PORT}"),
            dashboard_url=dashboard.apply(lambda known: known and f"http://{known}:{DASHBOARD_PORT}/status"),
            locator=pulumi.Output.from_input(locator),
            expected=expectations(settings, site.workers, site.kind.gpu, versions, next(writable, None)),
            run=run,
            private_locator={
                "identity": site.account.identity.model_dump(by_alias=True, exclude_defaults=True)
            },
            store=f"{site.region} {names.bucket}",
            outputs={name: pulumi.Output.from_input(value) for name, value in outputs.items()},
        )

    def _guarded(self, request: Request, names: Names) -> Request:
        site, aws = self._site, self._settings.aws
        # The AMI and the head's interface have no ids yet, so what decides them stands in.
        machines = self._hardware() | {
            "ami": site.recipe.hash if site.recipe else aws.ami,
            "diskGiB": aws.disk_size,
            "interface": [aws.subnet_id, aws.availability_zone],
        }
        properties = self._cluster_properties(request, machines)
        identity = site.account.identity.model_dump(by_alias=True, exclude_defaults=True)
        locator = {"cluster": names.cluster, "identity": identity}
        return request.guarded(providers.AwsFleetProvider, properties, locator, site.region)

    def _hardware(self) -> dict[str, Any]:
        """A running instance cannot take up a change in these."""
        aws = self._settings.aws
        # Only where given, so that the clusters of earlier releases see no change.
        given = {
            "instanceProfile": self._site.profile and self._site.profile.arn,
            "securityGroupIds": sorted(aws.security_group_ids),
            "kmsKey": self._site.key_arn,
            # It removes the other zones' subnets, in one of which the cluster may run.
            "zone": aws.availability_zone,
        }
        return {
            **{name: value for name, value in given.items() if value},
            "image": self._image,
            "instanceType": ",".join(kind.name for kind in self._site.kinds),
            "spot": aws.spot,
            "placementGroup": aws.placement_group,
            "private": aws.private,
        }

    def _cluster_properties(self, request: Request, machines: dict[str, Any]) -> dict[str, Any]:
        def plan(role: str) -> dict[str, pulumi.Output[str]]:
            placement = self._placement(role == "head", self._site.kinds)
            planned: pulumi.Output[NodePlan] = pulumi.Output.from_input(plan_node(self._settings, placement))
            return plan_properties.from_plan(planned, request.late_env, request.has_secrets, f"{role}-")

        return {
            "nodes": self._site.nodes,
            "mostNodes": self._site.most_nodes,
            "agent": archive_digest() + hashlib.sha256(build_host_archive()).hexdigest()[:16],
            "machines": machines,
            "tls": request.tls_files["ca.crt"].apply(lambda text: hashlib.sha256(text.encode()).hexdigest()),
            **plan("head"),
            **plan("node"),
        }

    def _machines(
        self,
        scope: Scope,
        network: Network,
        bucket: Any,
        address: groups.HeadAddress | None,
    ) -> groups.Machines:
        site, aws = self._site, self._settings.aws
        policies = {hashlib.sha256(arn.encode()).hexdigest()[:8]: arn for arn in aws.policy_arns}
        profile = instance_profile(
            scope, "node", f"{scope.names.cluster}-node", self._node_rights(scope), policies
        )
        placement = aws.placement_group and scope.tagged(
            ec2.PlacementGroup, "placement", name=scope.names.cluster, strategy="cluster"
        )
        held = [
            *network.parts,
            *(address.parts if address else []),
            *([] if site.profile else [profile]),
            bucket,
            *([_encrypt(scope, bucket)] if site.key_arn else []),
            *([placement] if placement else []),
        ]
        sweeper = scope.make(
            AwsSweeper, "sweeper", after(*held), vpc=network.vpc_id, **scope.dynamic_properties()
        )
        known = site.ami or site.base
        assert known
        disk = aws.disk_size or max(BAKED_DISK_GIB, known.size_gib)
        ami = provide_ami(scope, network, bucket, sweeper, self._settings.package_index)
        return groups.Machines(ami, known.root_device, disk, profile, placement or None, [*held, sweeper])

    def _start(
        self,
        scope: Scope,
        request: Request,
        network: Network,
        machines: groups.Machines,
        address: groups.HeadAddress,
    ) -> AwsFleet:
        keys = [
            scope.secret_parameter(file, f"{scope.names.parameters}/{file}", request.tls_files[file])
            for file in files_of_node(is_head=True)
        ]
        head, choices = groups.head_group(scope, network, machines, address, self._user_data(scope, "head"))
        others = groups.node_groups(scope, network, machines, self._user_data(scope, "node"))
        ids = {"ami": machines.ami, "diskGiB": machines.disk_gib, "interface": address.interface.id}
        cluster: AwsFleet = scope.make(
            AwsFleet,
            "fleet",
            after(*keys, head, *others),
            choices=choices,
            prices=self._site.prices,
            # For policies. The plans say the same, but are unknown in a first preview.
            hasLifetime=self._settings.lifetime_seconds != NEVER,
            **self._cluster_properties(request, self._hardware() | ids),
            **scope.dynamic_properties(),
            **request.job_policy,
        )
        return cluster

    def _user_data(self, scope: Scope, role: str) -> str:
        return render_user_data(
            role=role,
            names=scope.names,
            region=self._site.region,
            image=self._image,
            source_image=self._source_image,
            on_gpu=self._site.kind.gpu is not None,
            tls_files=files_of_node(role == "head"),
            prefers_spot=self._settings.aws.spot == PREFER,
        )

    def _placement(self, is_head: bool, kinds: Sequence[InstanceType]) -> Placement:
        """With several types, each node takes its shares of what it finds."""
        site, (kind, *others) = self._site, kinds
        full = Placement(
            folder=NODE_FOLDER,
            is_head=is_head,
            head=Endpoints(placeholder(HEAD_IP), SCHEDULER_PORT, DASHBOARD_PORT, UCX_PORT),
            workers=site.workers_per_node,
            cluster_workers=site.workers,
            node_workers=site.workers_per_node,
            cores=None if others else kind.vcpus,
            host_memory=None if others else kind.memory,
            gpu=ANY_GPU if others and kind.gpu else kind.gpu,
            dashboard_host="0.0.0.0" if self._settings.aws.allowed_cidrs else "127.0.0.1",
            # The container has no AWS SDK, so daskup/backends/aws/instance uploads what it finds there.
            results=f"outbox:{NODE_FOLDER}/outbox" if is_head else None,
        )
        # The other nodes share one plan, so the head takes the remainder.
        remainder = site.workers % site.workers_per_node
        if not (is_head and remainder):
            return full
        return replace(full, workers=remainder, worker_devices=",".join(map(str, range(remainder))))

    def _standing_costs(self) -> str:
        aws = self._settings.aws
        costs = {
            "the head's public IPv4 address": not aws.private,
            "three VPC endpoints": aws.private and not aws.subnet_id,
            "the bucket with its logs and results": True,
            "the AMI's snapshots (which destroy keeps unless keepAmi is false)": not aws.ami,
        }
        return ", ".join(filter(costs.get, costs))


def _encrypt(scope: Scope, bucket: Any) -> Any:
    by_default = {"sse_algorithm": "aws:kms", "kms_master_key_id": scope.key_arn}
    # Without a bucket key, every poll of every node would be a call to KMS.
    rule = {"apply_server_side_encryption_by_default": by_default, "bucket_key_enabled": True}
    return scope.make(
        s3.BucketServerSideEncryptionConfiguration, "bucket-key", bucket=bucket.bucket, rules=[rule]
    )


def preflight(
    settings: Settings, findings: Findings, opts: pulumi.ResourceOptions | None
) -> AwsProvisioner | None:
    site = run_preflight(settings, identity_of(opts, findings), findings)
    if site is None:
        return None
    provisioner = AwsProvisioner(settings, site)
    provisioner.check_rights(findings)
    return provisioner
