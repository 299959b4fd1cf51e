"""The keys under `daskup:aws`."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

from pydantic import PlainValidator

from daskup.errors import Problem
from daskup.settings.passthrough import parse_map
from daskup.settings.ranges import Cidrs, cover_much_of_the_internet
from daskup.settings.section import Section, config_path, fold
from daskup.settings.values import (
    UNKNOWN,
    BadValueError,
    DiskGiB,
    Flag,
    matching,
    parse_flag,
    whole_number,
)

# AWS fails a launch when a region's volumes together initialize faster than this, in MiB/s.
REGIONAL_INITIALIZATION_CAP = 5000


class BucketGrant(NamedTuple):
    name: str
    writable: bool


def aws_path(field: str) -> str:
    return config_path("aws", field)


def _resource_id(prefix: str) -> PlainValidator:
    pattern = rf"{prefix}-[0-9a-f]{{8,17}}|{UNKNOWN}"
    return PlainValidator(
        matching(pattern, f"an id that begins with {prefix}-", f"{prefix}-0123456789abcdef0")
    )


def _parse_buckets(value: object) -> tuple[BucketGrant, ...]:
    parse_name = matching(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", "a bucket's name", "my-data, with no path")
    grants = []
    for entry in value if isinstance(value, list | tuple) else [value]:
        fields = (
            {fold(str(key)): each for key, each in entry.items()}
            if isinstance(entry, dict)
            else {"name": entry}
        )
        if "name" not in fields or set(fields) - {"name", "writable"}:
            raise BadValueError(
                f"{entry!r} is not a bucket", "write my-data, or {name: my-data, writable: true}"
            )
        name = fields["name"]
        name = name.removeprefix("s3://").removesuffix("/") if isinstance(name, str) else name
        grants.append(BucketGrant(parse_name(name), parse_flag(fields.get("writable", False))))
    return tuple(grants)


def _parse_tags(value: object) -> dict[str, str]:
    tags = parse_map(value)
    for key, text in tags.items():
        if not isinstance(text, str):
            raise BadValueError(f"the value of {key} is not text", "put it in quotes")
        # IAM's and S3's rule, which is stricter than EC2's.
        if not all(char.isalnum() or char in " _.:/=+-@" for char in key + text):
            raise BadValueError(f"{key} has a character that AWS refuses", "use letters, digits and _.:/=+-@")
        if not 0 < len(key) <= 128 or len(text) > 256 or key.lower().startswith(("aws:", "daskup:")):
            raise BadValueError(f"{key!r} is too long or reserved", "avoid the prefixes aws: and daskup:")
    if len(tags) > 25:
        raise BadValueError("has more than 25 tags", "remove some")
    return tags


def _parse_rate(value: object) -> int:
    return 0 if str(value).lower() in ("0", "none") else whole_number(100, 300)(value)


def _parse_instance_type(value: object) -> str:
    return matching(r"[a-z0-9-]+\.[a-z0-9-]+", "an instance type", "g4dn.xlarge")(str(value).lower())


def _parse_zone(value: object) -> str:
    return matching(r"[a-z0-9-]+", "a zone", "us-east-1a")(str(value).lower())


class AwsSettings(Section):
    instance_type: Annotated[str, PlainValidator(_parse_instance_type)] | None = None
    """The node count is `workers` over the type's real GPU count, or one node for each worker on a type
    with none.
    Default: `g4dn.xlarge`; `m6i.xlarge` with `gpu: none`."""
    spot: Flag = False
    """Spot for every node but the head."""
    placement_group: Flag = False
    """Put the nodes in a cluster placement group."""
    disk_size: DiskGiB | None = None
    """The encrypted gp3 root volume. Data spills to the instance's own NVMe disk where it has one.
    Default: `100GiB`, or the AMI's if larger."""
    volume_initialization_rate: Annotated[int, PlainValidator(_parse_rate)] | None = None
    """How fast the AMI is loaded, in MiB/s. AWS bills it for each volume. `none` loads blocks on first
    use. Clusters that start together share the cap.
    Default: 300, 200 or 100, to stay within the region's 5,000; none above 50 nodes."""

    ami: Annotated[str, _resource_id("ami")] | None = None
    """A ready AMI. Nothing is baked."""
    base_ami: Annotated[str, _resource_id("ami")] | None = None
    """What to bake on.
    Default: AWS's Deep Learning base with one CUDA, Ubuntu 24.04."""
    keep_ami: Flag = True
    """`false` lets `destroy` remove the AMI that this stack baked, and its snapshots."""

    vpc_id: Annotated[str, _resource_id("vpc")] | None = None
    """Checked against `subnetId`."""
    subnet_id: Annotated[str, _resource_id("subnet")] | None = None
    """Your subnet.
    Default: in a small VPC of the stack's own."""
    availability_zone: Annotated[str, PlainValidator(_parse_zone)] | None = None
    """All nodes are in one zone.
    Default: the first that offers the type."""
    private: Flag = False
    """No public addresses."""
    allowed_cidrs: Cidrs = ()
    """IPv4 ranges that may reach ports 8786 and 8787. The dashboard there is not encrypted.
    Default: none."""
    allow_whole_internet: Flag = False
    """Needed for ranges that cover a quarter of the internet or more."""

    buckets: Annotated[tuple[BucketGrant, ...], PlainValidator(_parse_buckets)] = ()
    """S3 buckets for tasks: `my-data` to read, `{name: my-data, writable: true}` to write too. Smoke
    writes to the first writable one."""
    tags: Annotated[dict[str, str], PlainValidator(_parse_tags)] | None = None
    """Added to every resource that takes tags."""

    def initialization_rate(self, nodes: int) -> int | None:
        if self.volume_initialization_rate is not None:
            return self.volume_initialization_rate or None
        # In steps, so that scaling seldom changes the launch templates.
        return next((rate for rate in (300, 200, 100) if rate * nodes <= REGIONAL_INITIALIZATION_CAP), None)


def aws_conflicts(aws: AwsSettings, has_packages: bool) -> Iterator[Problem]:
    if cover_much_of_the_internet(aws.allowed_cidrs) and not aws.allow_whole_internet:
        consent = aws_path("allow_whole_internet")
        what = "opens the scheduler, and an unencrypted dashboard, to the whole internet or much of it"
        fix = f"name your own ranges, remove it to use a tunnel, or set {consent} to true"
        yield Problem(aws_path("allowed_cidrs"), what, fix, (consent,))
    if aws.vpc_id and not aws.subnet_id:
        yield Problem(aws_path("subnet_id"), "is needed with vpcId", "name a subnet of that VPC")
    if aws.ami:
        baking = {
            "daskup:packages": has_packages,
            aws_path("base_ami"): aws.base_ami,
            aws_path("keep_ami"): not aws.keep_ami,
        }
        for path in filter(baking.get, baking):
            fix = f"move it to the stack that bakes the AMI, or remove {aws_path('ami')}"
            yield Problem(path, f"has no effect, as nothing is baked when {aws_path('ami')} is given", fix)
