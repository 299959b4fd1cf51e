"""The instance roles. Every Dask task can use the node's, so it holds no more than a node needs."""

import json
import re
from collections.abc import Sequence
from typing import Any

import pulumi
from pulumi_aws import iam

from daskup.backends.aws.layout import NODES_PREFIX
from daskup.infra.aws.scope import Scope, after

Statement = dict[str, Any]
_ECR_IMAGE = re.compile(r"(\d{12})\.dkr\.ecr\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?/([^:@]+)")
# Not AmazonSSMManagedInstanceCore, which may read every parameter in the account.
_TUNNEL_ACTIONS = (
    "ssm:UpdateInstanceInformation",
    "ssmmessages:CreateControlChannel",
    "ssmmessages:CreateDataChannel",
    "ssmmessages:OpenControlChannel",
    "ssmmessages:OpenDataChannel",
)


def allow(actions: Sequence[str], *resources: str) -> Statement:
    return {"Effect": "Allow", "Action": list(actions), "Resource": list(resources)}


def bucket_arn(scope: Scope, bucket: str) -> str:
    return f"arn:{scope.site.partition}:s3:::{bucket}"


def node_statements(scope: Scope, pulled_image: str | None) -> list[Statement]:
    names, own = scope.names, bucket_arn(scope, scope.names.bucket)
    groups = [
        scope.arn("autoscaling", f"autoScalingGroup:*:autoScalingGroupName/{group}")
        for group in (names.head_group, names.node_group)
    ]
    statements = [
        allow(["s3:GetObject"], f"{own}/boot/*"),
        allow(["s3:PutObject", "s3:AbortMultipartUpload"], f"{own}/{NODES_PREFIX}*"),
        allow(["ssm:GetParameter"], scope.arn("ssm", f"parameter{names.parameters}/*")),
        # The groups' one policy sets them to zero, so a node can stop its cluster but never grow it.
        allow(["autoscaling:ExecutePolicy"], *groups),
        # A node that fails gives back its own machine.
        allow(["autoscaling:TerminateInstanceInAutoScalingGroup"], groups[1]),
        allow(_TUNNEL_ACTIONS, "*"),
    ]
    for grant in scope.aws.buckets:
        bucket = bucket_arn(scope, grant.name)
        writes = ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"] if grant.writable else []
        statements.append(allow(["s3:ListBucket", "s3:GetBucketLocation"], bucket))
        statements.append(allow(["s3:GetObject", "s3:GetObjectVersion", *writes], f"{bucket}/*"))
    return statements + pull_statements(scope, pulled_image or "")


def pull_statements(scope: Scope, image: str) -> list[Statement]:
    if not (match := _ECR_IMAGE.match(image)):
        return []
    repository = f"arn:{scope.site.partition}:ecr:{match[2]}:{match[1]}:repository/{match[3]}"
    pulls = ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"]
    return [allow(["ecr:GetAuthorizationToken"], "*"), allow(pulls, repository)]


def instance_profile(
    scope: Scope, part: str, name: str, statements: list[Statement], managed: Sequence[str] = ()
) -> Any:
    """A role and its profile, both called `name`. The profile is ready only once the role has its rights."""
    trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}}
    role = scope.tagged(iam.Role, f"{part}-role", name=name, assume_role_policy=_document([trust]))
    rights: list[pulumi.Resource] = [
        scope.make(
            iam.RolePolicy, f"{part}-rights", name="daskup", role=role.name, policy=_document(statements)
        )
    ]
    for policy in managed:
        arn = f"arn:{scope.site.partition}:iam::aws:policy/{policy}"
        rights.append(
            scope.make(iam.RolePolicyAttachment, f"{part}-{policy}", role=role.name, policy_arn=arn)
        )
    return scope.tagged(iam.InstanceProfile, f"{part}-profile", after(*rights), name=name, role=role.name)


def _document(statements: list[Statement]) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": statements})
