"""What nodes and bakes may do. Every Dask task can use the node's role, so it holds only what is needed."""

import re
from collections.abc import Iterator, Sequence

from daskup.backends.aws.layout import NODES_PREFIX
from daskup.backends.aws.roles import Statement
from daskup.backends.aws.settings import BucketGrant
from daskup.infra.aws.scope import Scope
from daskup.settings.values import PREFER

_ECR_IMAGE = re.compile(r"(\d{12})\.dkr\.ecr\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?/([^:@]+)")
# Not AmazonSSMManagedInstanceCore, which may read every parameter in the account.
_TUNNEL_ACTIONS = (
    "ssm:UpdateInstanceInformation",
    "ssmmessages:CreateControlChannel",
    "ssmmessages:CreateDataChannel",
    "ssmmessages:OpenControlChannel",
    "ssmmessages:OpenDataChannel",
)


def allow(actions: Sequence[str], *resources: str, like: dict[str, list[str]] | None = None) -> Statement:
    statement = {"Effect": "Allow", "Action": list(actions), "Resource": list(dict.fromkeys(resources))}
    return statement | ({"Condition": {"StringLike": like}} if like else {})


def bucket_arn(scope: Scope, path: str) -> str:
    return f"arn:{scope.site.partition}:s3:::{path}"


def node_statements(scope: Scope, pulled_image: str | None) -> list[Statement]:
    names, own = scope.names, bucket_arn(scope, scope.names.bucket)
    groups = [
        scope.arn("autoscaling", f"autoScalingGroup:*:autoScalingGroupName/{group}")
        for group in (
            names.head_group,
            names.node_group,
            *[names.on_demand_group] * (scope.aws.spot == PREFER),
        )
    ]
    return [
        allow(["s3:GetObject"], f"{own}/boot/*"),
        allow(["s3:PutObject", "s3:AbortMultipartUpload"], f"{own}/{NODES_PREFIX}*"),
        allow(["ssm:GetParameter"], scope.arn("ssm", f"parameter{names.parameters}/*")),
        # The groups' one policy sets them to zero.
        allow(["autoscaling:ExecutePolicy"], *groups),
        # The head resizes the cluster, within a ceiling that no node can raise.
        allow(
            ["autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup"], *groups[1:]
        ),
        allow(["autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeScalingActivities"], "*"),
        allow(_TUNNEL_ACTIONS, "*"),
        *_key_statements(scope),
        *_bucket_statements(scope, scope.aws.buckets),
        *_pull_statements(scope, pulled_image or ""),
    ]


def bake_statements(scope: Scope) -> list[Statement]:
    """Beyond AWS's two managed policies for Image Builder's instances."""
    recipe = scope.site.recipe
    assert recipe
    return [
        allow(["s3:PutObject"], f"{bucket_arn(scope, scope.names.bucket)}/bake/*"),
        *([allow(["ssm:GetParameter"], _index_arn(scope))] if recipe.index else []),
        *_key_statements(scope),
        *_pull_statements(scope, recipe.image),
    ]


def builders_bucket(scope: Scope) -> str:
    """It is AWS's, and holds the program that runs a bake."""
    return f"ec2imagebuilder-toe-{scope.site.region}-prod"


def image_builder_statements(scope: Scope) -> list[Statement]:
    """What a bake uses of the managed policy EC2InstanceProfileForImageBuilder."""
    assert scope.site.recipe
    component = f"component/{scope.names.builder(scope.site.recipe.hash)}/*/1"
    streams = scope.arn("logs", f"log-group:{scope.bake_log_group}:log-stream:*")
    return [
        allow(["imagebuilder:GetComponent"], scope.arn("imagebuilder", component)),
        allow(["s3:GetObject"], bucket_arn(scope, f"{builders_bucket(scope)}/*")),
        allow(["logs:CreateLogStream", "logs:PutLogEvents"], streams),
    ]


def no_other_parameters(scope: Scope) -> Statement:
    """AmazonSSMManagedInstanceCore allows reading every one, and a bake runs users' packages."""
    assert scope.site.recipe
    which = {"NotResource": [_index_arn(scope)]} if scope.site.recipe.index else {"Resource": ["*"]}
    return {"Effect": "Deny", "Action": ["ssm:GetParameter*"], **which}


def _index_arn(scope: Scope) -> str:
    return scope.arn("ssm", f"parameter{scope.index_parameter}")


def _key_statements(scope: Scope) -> Iterator[Statement]:
    if key := scope.site.key_arn:
        services = [f"{service}.{scope.site.region}.amazonaws.com" for service in ("s3", "ssm")]
        yield allow(["kms:Decrypt", "kms:GenerateDataKey"], key, like={"kms:ViaService": services})


def _bucket_statements(scope: Scope, grants: Sequence[BucketGrant]) -> Iterator[Statement]:
    """Grants share statements where they can, since a role's policy has a size limit."""

    def objects(chosen: Sequence[BucketGrant]) -> list[str]:
        return [bucket_arn(scope, f"{grant.path}/*") for grant in chosen]

    def buckets(chosen: Sequence[BucketGrant]) -> list[str]:
        return [bucket_arn(scope, grant.name) for grant in chosen]

    if not grants:
        return
    folders = [grant for grant in grants if grant.prefix]
    yield allow(["s3:GetBucketLocation"], *buckets(grants))
    if whole := [grant for grant in grants if not grant.prefix]:
        yield allow(["s3:ListBucket"], *buckets(whole))
    for grant in folders:
        paths = [grant.prefix, f"{grant.prefix}/*"]
        yield allow(["s3:ListBucket"], *buckets([grant]), like={"s3:prefix": paths})
    # s3fs first asks whether a folder's own name is a file, and gives up if that is denied.
    names = [bucket_arn(scope, grant.path) for grant in folders]
    yield allow(["s3:GetObject", "s3:GetObjectVersion"], *objects(grants), *names)
    if writable := [grant for grant in grants if grant.writable]:
        yield allow(["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"], *objects(writable))

    # Each object may have a key of its own, so with none named the conditions alone set the bounds.
    for key, writes in dict.fromkeys((grant.key_arn, grant.writable) for grant in grants):
        chosen = [grant for grant in grants if (grant.key_arn, grant.writable) == (key, writes)]
        through_s3 = {
            "kms:ViaService": ["s3.*.amazonaws.com"],
            # With a bucket key, S3 names the bucket in place of the object.
            "kms:EncryptionContext:aws:s3:arn": [*buckets(chosen), *objects(chosen)],
        }
        yield allow(["kms:Decrypt", *["kms:GenerateDataKey"] * writes], key or "*", like=through_s3)


def _pull_statements(scope: Scope, image: str) -> list[Statement]:
    if not (match := _ECR_IMAGE.match(image)):
        return []
    repository = f"arn:{scope.site.partition}:ecr:{match[2]}:{match[1]}:repository/{match[3]}"
    pulls = ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"]
    return [allow(["ecr:GetAuthorizationToken"], "*"), allow(pulls, repository)]
