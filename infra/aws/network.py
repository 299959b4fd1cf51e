"""The VPC, or the user's subnet, and the security group, or the user's."""

import re
from dataclasses import dataclass, field
from typing import Any

import pulumi
from pulumi_aws import ec2, vpc

from daskup.backends.aws.account import tag_filter, tag_of
from daskup.backends.aws.layout import CLUSTER_TAG, DASHBOARD_PORT, FALLBACK_TAG, SCHEDULER_PORT
from daskup.backends.aws.subnets import NEEDED_ENDPOINTS
from daskup.infra.aws.scope import Scope
from daskup.settings.values import UNKNOWN

_ANYWHERE = "0.0.0.0/0"
_FALLBACK_ZONES = 2


@dataclass(frozen=True)
class Network:
    vpc_id: pulumi.Input[str]
    subnet_id: pulumi.Input[str]
    zone: str
    security_group_ids: list[pulumi.Input[str]]
    # What must stand before an instance boots, and stay until it has gone.
    parts: list[pulumi.Resource]
    # By zone, the subnets that a start may fall back on.
    fallbacks: dict[str, pulumi.Input[str]] = field(default_factory=dict)

    @property
    def security_group_id(self) -> pulumi.Input[str]:
        return self.security_group_ids[0]


def build_network(scope: Scope) -> Network:
    if not scope.aws.subnet_id:
        return _own_network(scope)
    subnet = scope.site.subnet
    vpc_id, zone = (subnet.vpc, subnet.zone) if subnet else (UNKNOWN, UNKNOWN)
    if scope.aws.security_group_ids:
        return Network(vpc_id, scope.aws.subnet_id, zone, list(scope.aws.security_group_ids), [])
    group, rules = _security_group(scope, vpc_id)
    return Network(vpc_id, scope.aws.subnet_id, zone, [group.id], [group, *rules])


def _own_network(scope: Scope) -> Network:
    zone = _zone(scope)
    own = scope.tagged(ec2.Vpc, "vpc", cidr_block="10.86.0.0/16", enable_dns_hostnames=True)
    subnet = scope.tagged(
        ec2.Subnet,
        "subnet",
        vpc_id=own.id,
        availability_zone=zone,
        # A range for each zone, so that a new subnet can stand beside the one that it replaces.
        cidr_block=f"10.86.{(ord(zone[-1]) - ord('a')) % 16 * 16}.0/20",
        # Image Builder's instances get a public address in no other way.
        map_public_ip_on_launch=not scope.aws.private,
    )
    table = scope.tagged(ec2.RouteTable, "routes", vpc_id=own.id)
    group, rules = _security_group(scope, own.id)
    parts = [subnet, group, *rules]
    parts.append(
        scope.make(ec2.RouteTableAssociation, "subnet-routes", subnet_id=subnet.id, route_table_id=table.id)
    )

    fallbacks = {}
    for other in _fallback_zones(scope, zone):
        # Their ranges are in the upper half, so that none is in the way of a stack that moves there.
        block = f"10.86.{(8 + (ord(other[-1]) - ord('a')) % 8) * 16}.0/20"
        place = {"vpc_id": own.id, "availability_zone": other, "cidr_block": block}
        made = scope.make(ec2.Subnet, f"subnet-{other}", tags=scope.tags | {FALLBACK_TAG: "true"}, **place)
        link = {"subnet_id": made.id, "route_table_id": table.id}
        parts += [made, scope.make(ec2.RouteTableAssociation, f"subnet-routes-{other}", **link)]
        fallbacks[other] = made.id

    def endpoint(service: str, **arguments: Any) -> None:
        name = f"com.amazonaws.{scope.site.region}.{service}"
        parts.append(
            scope.tagged(
                ec2.VpcEndpoint, f"endpoint-{service}", vpc_id=own.id, service_name=name, **arguments
            )
        )

    if scope.aws.private:
        endpoint("s3", vpc_endpoint_type="Gateway", route_table_ids=[table.id])
        for service in [name for name in NEEDED_ENDPOINTS if name != "s3"]:
            reach = {"subnet_ids": [subnet.id], "security_group_ids": [group.id], "private_dns_enabled": True}
            endpoint(service, vpc_endpoint_type="Interface", **reach)
    else:
        gateway = scope.tagged(ec2.InternetGateway, "gateway", vpc_id=own.id)
        way_out = {"route_table_id": table.id, "destination_cidr_block": _ANYWHERE, "gateway_id": gateway.id}
        parts += [gateway, scope.make(ec2.Route, "internet", **way_out)]
    return Network(own.id, subnet.id, zone, [group.id], parts, fallbacks)


def _zone(scope: Scope) -> str:
    """Stays where it is while that will do, since AWS's offerings change."""
    site = scope.site
    ours = site.account.call(
        "ec2", "describe_subnets", Filters=[tag_filter(CLUSTER_TAG, scope.names.cluster)]
    )
    current = {subnet["AvailabilityZone"] for subnet in ours["Subnets"] if not tag_of(subnet, FALLBACK_TAG)}
    return next((zone for zone in site.zones if zone in current), site.zones[0])


def _fallback_zones(scope: Scope, home: str) -> list[str]:
    """A private head is known by its address, and a placement group is in one zone."""
    site = scope.site
    own = [zone for zone in site.zones if re.fullmatch(rf"{site.region}[a-h]", zone)]
    if scope.aws.private or scope.aws.placement_group or not site.nodes or home not in own:
        return []
    return [zone for zone in own if zone != home][:_FALLBACK_ZONES]


def _security_group(scope: Scope, vpc_id: pulumi.Input[str]) -> tuple[Any, list[pulumi.Resource]]:
    group = scope.tagged(
        ec2.SecurityGroup, "group", vpc_id=vpc_id, description="The nodes of a daskup cluster"
    )

    def rule(kind: Any, part: str, **arguments: Any) -> Any:
        # AWS refuses a rule that is there already, so the old one goes first.
        first = pulumi.ResourceOptions(delete_before_replace=True)
        return scope.tagged(kind, part, first, security_group_id=group.id, **arguments)

    ports = {"ip_protocol": "tcp", "from_port": SCHEDULER_PORT, "to_port": DASHBOARD_PORT}
    return group, [
        rule(
            vpc.SecurityGroupIngressRule, "members", ip_protocol="-1", referenced_security_group_id=group.id
        ),
        rule(vpc.SecurityGroupEgressRule, "outbound", ip_protocol="-1", cidr_ipv4=_ANYWHERE),
        *(
            rule(vpc.SecurityGroupIngressRule, f"from-{cidr}", cidr_ipv4=cidr, **ports)
            for cidr in scope.aws.allowed_cidrs
        ),
    ]
