"""Launch templates and Auto Scaling groups. The head has a group too, so that AWS itself can end it."""

import base64
from dataclasses import dataclass
from typing import Any

import pulumi
from pulumi_aws import autoscaling, ec2

from daskup.infra.aws.dynamic import AwsAddressLink
from daskup.infra.aws.network import Network
from daskup.infra.aws.scope import Scope, after
from daskup.settings.values import PREFER


@dataclass(frozen=True)
class Machines:
    """What head and other nodes have in common."""

    ami: pulumi.Output[str]
    root_device: str
    disk_gib: int
    profile: Any
    placement_group: Any
    # What must outlast every instance.
    needs: list[pulumi.Resource]


@dataclass(frozen=True)
class HeadAddress:
    """It outlasts the instance, so that workers and saved outputs can rely on it."""

    # By zone, the preferred first.
    interfaces: dict[str, Any]
    public: Any
    parts: list[pulumi.Resource]

    @property
    def interface(self) -> Any:
        return next(iter(self.interfaces.values()))


def head_address(scope: Scope, network: Network) -> HeadAddress:
    interfaces = {
        zone: scope.tagged(
            ec2.NetworkInterface,
            "head-interface" if zone == network.zone else f"head-interface-{zone}",
            subnet_id=subnet,
            security_groups=network.security_group_ids,
        )
        for zone, subnet in {network.zone: network.subnet_id, **network.fallbacks}.items()
    }
    parts = list(interfaces.values())
    if scope.aws.private:
        return HeadAddress(interfaces, None, parts)
    # With no open port too: it is the head's way out. Each start puts it on the interface that it uses.
    public = scope.tagged(ec2.Eip, "head-address", after(*network.parts), domain="vpc")
    link = scope.make(
        AwsAddressLink, "head-link", after(*parts), address=public.id, **scope.dynamic_properties()
    )
    return HeadAddress(interfaces, public, [*parts, public, link])


def head_group(
    scope: Scope, network: Network, machines: Machines, address: HeadAddress, user_data: str
) -> tuple[Any, pulumi.Output[str]]:
    """Returns the group, and as text the `Choices` among which a start points it."""
    kinds, places = [kind.name for kind in scope.site.kinds], []
    for zone, interface in address.interfaces.items():
        own = [{"device_index": 0, "network_interface_id": interface.id}]
        templates = []
        for kind in kinds:
            part = "head" if (zone, kind) == (network.zone, kinds[0]) else f"head-{zone}-{kind}"
            templates.append(
                [kind, _template(scope, part, machines, user_data, kind, network_interfaces=own).id]
            )
        known = {"subnet": interface.subnet_id, "interface": interface.id, "head_ip": interface.private_ip}
        places.append({"zone": zone, **known, "head_templates": templates})
    first = {"id": places[0]["head_templates"][0][1], "version": "$Latest"}
    # A group whose template names an interface takes a zone, and no subnet.
    group = _group(
        scope,
        "head",
        scope.names.head_group,
        machines,
        1,
        launch_template=first,
        availability_zones=[network.zone],
    )
    choices = {
        "places": places,
        "public_address": address.public and address.public.id,
        "spot": bool(scope.aws.spot),
    }
    return group, pulumi.Output.json_dumps(choices)


def node_groups(scope: Scope, network: Network, machines: Machines, user_data: str) -> list[Any]:
    """Auto Scaling never falls back from spot by itself, so on-demand instances have a group of their own."""
    interface = {
        "device_index": 0,
        "security_groups": network.security_group_ids,
        "associate_public_ip_address": "false" if scope.aws.private else "true",
        "delete_on_termination": "true",
    }
    kinds, spot = scope.site.kinds, scope.aws.spot
    is_mixed = len(kinds) > 1 or spot == PREFER
    # A template that a mixed policy uses may not ask for spot.
    market = {"market_type": "spot"} if spot and not is_mixed else None
    template = _template(
        scope,
        "nodes",
        machines,
        user_data,
        kinds[0].name,
        network_interfaces=[interface],
        instance_market_options=market,
    )

    def group(part: str, name: str, is_spot: bool) -> Any:
        policy = {
            "launch_template": {
                "launch_template_specification": {"launch_template_id": template.id, "version": "$Latest"},
                "overrides": [{"instance_type": kind.name} for kind in kinds],
            },
            "instances_distribution": {
                "on_demand_allocation_strategy": "prioritized",
                "on_demand_percentage_above_base_capacity": 0 if is_spot else 100,
                "spot_allocation_strategy": "capacity-optimized-prioritized",
            },
        }
        plain = {"id": template.id, "version": "$Latest"}
        return _group(
            scope,
            part,
            name,
            machines,
            scope.site.most_nodes - 1,
            vpc_zone_identifiers=[network.subnet_id],
            # One that is still booting holds no data.
            termination_policies=["NewestInstance"],
            **({"mixed_instances_policy": policy} if is_mixed else {"launch_template": plain}),
        )

    on_demand = [group("on-demand-nodes", scope.names.on_demand_group, False)] if spot == PREFER else []
    return [group("nodes", scope.names.node_group, bool(spot)), *on_demand]


def _template(
    scope: Scope, part: str, machines: Machines, user_data: str, kind: str, **arguments: Any
) -> Any:
    disk = {
        "volume_size": machines.disk_gib,
        "volume_type": "gp3",
        # As fast as the volume may be initialized; gp3's own 125 MiB/s would halve that.
        "throughput": 300,
        "encrypted": "true",
        "kms_key_id": scope.key_arn,
        "delete_on_termination": "true",
        "volume_initialization_rate": scope.aws.initialization_rate(scope.site.most_nodes),
    }
    name = f"{scope.names.cluster}-{part}"
    return scope.tagged(
        ec2.LaunchTemplate,
        part,
        name=name,
        image_id=machines.ami,
        instance_type=kind,
        iam_instance_profile={"arn": machines.profile.arn},
        # One hop is enough for a container on the host's network.
        metadata_options={
            "http_endpoint": "enabled",
            "http_tokens": "required",
            "http_put_response_hop_limit": 1,
        },
        block_device_mappings=[{"device_name": machines.root_device, "ebs": disk}],
        placement=machines.placement_group and {"group_name": machines.placement_group.name},
        tag_specifications=[
            {"resource_type": each, "tags": scope.tags | {"Name": name}} for each in ("instance", "volume")
        ],
        user_data=base64.b64encode(user_data.encode()).decode(),
        **arguments,
    )


def _group(scope: Scope, part: str, name: str, machines: Machines, most: int, **arguments: Any) -> Any:
    """The fleet owns its desired capacity, all that sets it to zero, its zone and the head's template."""
    tags = scope.tags | {"Name": name}
    of_start = ["availabilityZones", "vpcZoneIdentifiers", *(["launchTemplate"] if part == "head" else [])]
    return scope.make(
        autoscaling.Group,
        part,
        after(*machines.needs).merge(pulumi.ResourceOptions(ignore_changes=of_start)),
        name=name,
        min_size=0,
        max_size=most,
        wait_for_capacity_timeout="0",
        force_delete=True,
        tags=[{"key": key, "value": value, "propagate_at_launch": True} for key, value in tags.items()],
        **arguments,
    )
