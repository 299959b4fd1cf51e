"""The ids of the AWS resources: from their names, or where AWS chooses them, by the stack's tag."""

from collections.abc import Collection, Iterator
from typing import Any

from daskup.backends.aws.account import Account, filters, tag_filter
from daskup.backends.aws.identity import Identity
from daskup.backends.aws.layout import CLUSTER_TAG
from daskup.infra.interrupted import Recovery

_NAMED = {
    "Bucket": "{bucket}",
    "BucketServerSideEncryptionConfiguration": "{bucket}",
    "RolePolicy": "{role}:{name}",
    "RolePolicyAttachment": "{role}/{policyArn}",
    "Route": "r-{routeTableId}1080289494",  # The provider's hash of 0.0.0.0/0.
    **dict.fromkeys(
        ("Group", "InstanceProfile", "LogGroup", "Parameter", "PlacementGroup", "Role"), "{name}"
    ),
}
# An Image is not here: until its bake ends, it has no AMI for the program to read.
_OF_IMAGE_BUILDER = {
    "Component": "component/{name}/{version}/1",
    "DistributionConfiguration": "distribution-configuration/{name}",
    "ImageRecipe": "image-recipe/{name}/{version}",
    "InfrastructureConfiguration": "infrastructure-configuration/{name}",
}
_RULES = ("security_group_rules", "SecurityGroupRules", "SecurityGroupRuleId")
# What to describe, the list in the answer, and the id's field.
_TAGGED = {
    "Eip": ("addresses", "Addresses", "AllocationId"),
    "InternetGateway": ("internet_gateways", "InternetGateways", "InternetGatewayId"),
    "LaunchTemplate": ("launch_templates", "LaunchTemplates", "LaunchTemplateId"),
    "NetworkInterface": ("network_interfaces", "NetworkInterfaces", "NetworkInterfaceId"),
    "RouteTable": ("route_tables", "RouteTables", "RouteTableId"),
    "SecurityGroup": ("security_groups", "SecurityGroups", "GroupId"),
    "SecurityGroupEgressRule": _RULES,
    "SecurityGroupIngressRule": _RULES,
    "Subnet": ("subnets", "Subnets", "SubnetId"),
    "Vpc": ("vpcs", "Vpcs", "VpcId"),
    "VpcEndpoint": ("vpc_endpoints", "VpcEndpoints", "VpcEndpointId"),
}
# These tell apart those of one kind that are made at the same time.
_INPUT_OF_FIELD = {"CidrIpv4": "cidrIpv4", "LaunchTemplateName": "name", "ServiceName": "serviceName"}
_INPUT_OF_KIND = {"Subnet": ("CidrBlock", "cidrBlock"), "NetworkInterface": ("SubnetId", "subnetId")}


def _id_of(kind: str, inputs: dict[str, Any], provider: dict[str, Any], taken: Collection[str]) -> str | None:
    kind = kind.rpartition(":")[2]
    if kind in _NAMED:
        return _NAMED[kind].format_map(inputs)
    account = Account(Identity.of_provider(provider))
    if kind in _OF_IMAGE_BUILDER:
        partition, owner = account.caller["Arn"].split(":")[1], account.caller["Account"]
        path = _OF_IMAGE_BUILDER[kind].format_map(inputs).lower()
        return f"arn:{partition}:imagebuilder:{account.region}:{owner}:{path}"
    return next((each for each in _candidates(account, kind, inputs) if each not in taken), None)


def _candidates(account: Account, kind: str, inputs: dict[str, Any]) -> Iterator[str]:
    if kind == "RouteTableAssociation":
        wanted = filters(route_table_id=inputs["routeTableId"])
        for table in account.call("ec2", "describe_route_tables", Filters=wanted)["RouteTables"]:
            own = (each for each in table["Associations"] if each.get("SubnetId") == inputs["subnetId"])
            yield from (each["RouteTableAssociationId"] for each in own)
    elif kind in _TAGGED:
        things, listing, id_field = _TAGGED[kind]
        ours = [tag_filter(CLUSTER_TAG, inputs["tags"][CLUSTER_TAG])]
        for each in account.call("ec2", f"describe_{things}", Filters=ours)[listing]:
            same = all(
                each[field] == inputs.get(name) for field, name in _INPUT_OF_FIELD.items() if field in each
            )
            if pair := _INPUT_OF_KIND.get(kind):
                same &= each[pair[0]] == inputs[pair[1]]
            same &= ("CidrIpv4" in each) == ("cidrIpv4" in inputs)
            if same and each.get("IsEgress", False) == ("Egress" in kind):
                yield each[id_field]


RECOVERY = Recovery(
    _id_of,
    without_token=("route:Route", ":RouteTableAssociation"),
    advice={
        "aws:imagebuilder/image:Image": "A bake may still run in Image Builder. Let it end, and run `daskup "
        "down`. An `up` after that uses its AMI. One before that bakes again, and the first AMI is left for "
        "you to remove."
    },
)
