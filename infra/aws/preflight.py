"""Holds the settings against the account, before anything is created."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import pulumi

from daskup import release
from daskup.ami.recipe import Recipe, base_ami_parameter, without_credentials
from daskup.backends.aws import costs, images, kms, roles, route, security_groups, subnets
from daskup.backends.aws.account import Account, AwsError
from daskup.backends.aws.identity import Identity
from daskup.backends.aws.images import Ami
from daskup.backends.aws.machines import InstanceType, common_zones, describe_type, require_alike
from daskup.backends.aws.settings import REGIONAL_INITIALIZATION_CAP, AwsSettings, aws_path
from daskup.backends.self_check import SELF_CHECK_PROJECT
from daskup.errors import Problem
from daskup.settings.hardware import misfits, unused_on_cpu
from daskup.settings.model import Settings
from daskup.settings.parse import Findings
from daskup.settings.scaling import describe_price, describe_workers, path_of_ceiling, scaling_problems
from daskup.settings.section import option_path
from daskup.settings.values import PREFER, UNKNOWN, BadValueError, format_size

_TYPE = aws_path("instance_type")
_SMALLEST_WITH_GPU = {"x86_64": "g4dn.xlarge", "arm64": "g5g.xlarge"}


@dataclass
class Site:
    """What the preflight found."""

    account: Account
    region: str
    # The preferred first. All have as many GPUs.
    kinds: list[InstanceType]
    workers: int
    most_workers: int
    # The zones that would do, the preferred first.
    zones: tuple[str, ...] = ()
    subnet: subnets.Subnet | None = None
    # Those that the settings name.
    profile: roles.InstanceProfile | None = None
    key_arn: str | None = None
    # The AMI that was given or kept. With neither, the recipe is baked on the builder.
    ami: Ami | None = None
    recipe: Recipe | None = None
    base: Ami | None = None
    builder: InstanceType | None = None
    # On demand: by type, and of the nodes of a start on the dearest type.
    prices: dict[str, float] = field(default_factory=dict)
    hourly_price: float | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def kind(self) -> InstanceType:
        return self.kinds[0]

    @property
    def workers_per_node(self) -> int:
        return self.kind.gpu_count or 1

    @property
    def nodes(self) -> int:
        return -(-self.workers // self.workers_per_node)

    @property
    def most_nodes(self) -> int:
        return self.nodes + (self.most_workers - self.workers) // self.workers_per_node

    @property
    def engine(self) -> str:
        return "cudf" if self.kind.gpu else "pandas"

    @property
    def partition(self) -> str:
        return self.account.caller["Arn"].split(":")[1]


def run_preflight(settings: Settings, identity: Identity | None, findings: Findings) -> Site | None:
    if identity is None:
        return None
    try:
        account = Account(identity)
        if not account.region:
            findings.add(
                [Problem("aws:region", "is not set", "run: daskup pulumi -- config set aws:region us-east-1")]
            )
            return None
        account = Account(identity.model_copy(update={"region": account.region}))
        who = f"AWS account {account.caller['Account']}, {account.region}, as {account.caller['Arn']}."
        site = None
        with _blame(_TYPE, findings):
            site = _size(settings, account, findings)
        if site is None:
            return None
        site.notes.insert(0, who)
        _choose_place(settings, site, findings)
        _find_profile_and_key(settings.aws, site, findings)
        _choose_image(settings, site, findings)
    except AwsError as error:
        fix = "sign in (aws sso login), check aws:profile and aws:region, and see the deployer's IAM policy"
        findings.add([Problem("aws", str(error), fix)])
        return None
    if settings.preflight:
        _preflight(settings, site, findings)
    return site


@contextmanager
def _blame(path: str, findings: Findings) -> Iterator[None]:
    try:
        yield
    except BadValueError as error:
        findings.add([Problem(path, error.what, error.fix)])
        findings.unreadable.add(path)


def _size(settings: Settings, account: Account, findings: Findings) -> Site:
    on_gpu = settings.gpu_mode != "none"
    names = settings.aws.instance_type or ["g4dn.xlarge" if on_gpu else "m6i.xlarge"]
    has_own_base = settings.aws.ami or settings.aws.base_ami
    kind, *_ = kinds = [
        describe_type(account, name, on_gpu, on_default_base=not has_own_base) for name in names
    ]
    require_alike(kinds)
    workers = (kind.gpu_count or 1) if settings.workers is None else settings.workers
    site = Site(account, str(account.region), kinds, workers, settings.most_workers(workers))
    options = settings.worker_options
    if _TYPE not in findings.unreadable:
        findings.add(scaling_problems(settings, workers, site.workers_per_node))
        findings.add(problem for each in kinds if each.gpu for problem in misfits(options, each.gpu))
        smallest = min(kinds, key=lambda each: each.memory)
        if isinstance(options.memory_limit, int) and options.memory_limit > smallest.memory:
            what = f"is more than the {format_size(smallest.memory)} of a {smallest.name}"
            findings.add([Problem(option_path("memory_limit"), what, "write the limit of one worker")])
    if not kind.gpu:
        findings.warnings += unused_on_cpu(options)
    elif spare := site.nodes * kind.gpu_count - workers:
        findings.warnings.append(f"{spare} GPUs would bill unused: each {kind.name} has {kind.gpu_count}.")
    rate = settings.aws.volume_initialization_rate or 0
    if rate * site.most_nodes > REGIONAL_INITIALIZATION_CAP:
        volumes = f"{site.most_nodes} volumes at {rate} MiB/s"
        what = f"{volumes} pass the region's cap of {REGIONAL_INITIALIZATION_CAP}"
        findings.add([Problem(aws_path("volume_initialization_rate"), what, "lower it, or remove it")])
    nodes = f"{site.nodes} to {site.most_nodes}" if site.most_nodes > site.nodes else site.nodes
    machines = f"{nodes} x {' or '.join(names)}"
    site.notes.append(f"{describe_workers(settings, workers)} on {machines}, with {site.engine}.")
    return site


def _choose_place(settings: Settings, site: Site, findings: Findings) -> None:
    aws = settings.aws
    site.zones = common_zones(site.kinds)
    path, zone, subject = aws_path("availability_zone"), aws.availability_zone, aws.availability_zone
    if aws.subnet_id and aws.subnet_id != UNKNOWN:
        with _blame(aws_path("subnet_id"), findings):
            site.subnet = subnets.describe_subnet(
                site.account, aws.subnet_id, None if aws.vpc_id == UNKNOWN else aws.vpc_id
            )
    if site.subnet:
        if zone not in (None, site.subnet.zone):
            findings.add(
                [Problem(path, f"is {zone}, but {site.subnet.id} is in {site.subnet.zone}", "remove it")]
            )
        path, zone, subject = (
            aws_path("subnet_id"),
            site.subnet.zone,
            f"{site.subnet.id} is in {site.subnet.zone}, which",
        )
    if zone:
        if zone not in site.zones:
            lacking = next(kind.name for kind in site.kinds if zone not in kind.zones)
            fix = f"name one in a zone that does: {', '.join(site.zones)}"
            findings.add([Problem(path, f"{subject} does not offer {lacking}", fix, (_TYPE,))])
        site.zones = (zone,)


def _find_profile_and_key(aws: AwsSettings, site: Site, findings: Findings) -> None:
    if aws.instance_profile == UNKNOWN:
        site.profile = roles.InstanceProfile(UNKNOWN, UNKNOWN, UNKNOWN)
    elif aws.instance_profile:
        with _blame(aws_path("instance_profile"), findings):
            site.profile = roles.describe_profile(site.account, aws.instance_profile)
    if aws.kms_key_id:
        with _blame(aws_path("kms_key_id"), findings):
            site.key_arn = UNKNOWN if aws.kms_key_id == UNKNOWN else kms.key_arn(site.account, aws.kms_key_id)


def _choose_image(settings: Settings, site: Site, findings: Findings) -> None:
    aws, architecture = settings.aws, site.kind.architecture
    if aws.ami:
        site.ami = Ami(aws.ami)
        # Without preflight the AMI is taken on trust.
        with _blame(aws_path("ami"), findings if settings.preflight else Findings()):
            site.ami = (
                site.ami if aws.ami == UNKNOWN else images.describe_ami(site.account, aws.ami, architecture)
            )
    else:
        base = aws.base_ami or base_ami_parameter(architecture)
        image = settings.image or release.default_image()
        index = settings.package_index and without_credentials(settings.package_index)
        site.recipe = Recipe(base, image, settings.packages or (), site.engine, index, site.key_arn)
        is_self_check = pulumi.get_project() == SELF_CHECK_PROJECT
        site.ami = images.kept_ami(site.account, site.recipe.hash, with_passing=is_self_check)
        site.builder = _builder(site)
        if site.ami:
            site.notes.append(f"Using the AMI {site.ami.id}, baked earlier from the same inputs.")
        elif not findings.unreadable & {aws_path("ami"), _TYPE}:
            _prepare_bake(settings, site, findings)
    known = site.ami or site.base
    if aws.disk_size and known and aws.disk_size < known.size_gib:
        what = f"is smaller than the AMI's {known.size_gib}GiB"
        findings.add([Problem(aws_path("disk_size"), what, "raise it, or remove it")])


def _builder(site: Site) -> InstanceType:
    """The cheapest type that can test the image in the cluster's zone."""
    if site.kind.gpu:
        with _blame(_TYPE, Findings()):
            name = _SMALLEST_WITH_GPU[site.kind.architecture]
            small = describe_type(site.account, name, needs_gpu=True, on_default_base=False)
            if site.zones[0] in small.zones:
                return small
    return site.kind


def _prepare_bake(settings: Settings, site: Site, findings: Findings) -> None:
    assert site.recipe
    assert site.builder
    site.notes.append(f"An AMI is baked first, on a {site.builder.name}. That is slow, and happens once.")
    if settings.aws.private and not settings.aws.subnet_id:
        what = "leaves a bake with no route to the image's registry"
        findings.add([Problem(aws_path("private"), what, subnets.NO_REGISTRY_FIX, (aws_path("subnet_id"),))])
    with _blame(aws_path("base_ami"), findings):
        base = settings.aws.base_ami or images.resolve_parameter(site.account, site.recipe.base)
        site.base = (
            Ami(base) if base == UNKNOWN else images.describe_ami(site.account, base, site.kind.architecture)
        )


def _preflight(settings: Settings, site: Site, findings: Findings) -> None:
    aws, account, bakes = settings.aws, site.account, site.ami is None
    with only_warn("the vCPU quota", findings):
        if _TYPE not in findings.unreadable:
            _check_quotas(settings, site, findings)
    with only_warn("the subnet's routes", findings):
        findings.add(subnets.route_problems(account, site.subnet, aws, bakes) if site.subnet else [])
    with only_warn("the security groups", findings):
        if site.subnet and aws.security_group_ids and UNKNOWN not in aws.security_group_ids:
            findings.add(security_groups.problems(account, site.subnet, aws, site.most_nodes))
    with only_warn("the instance profile's role", findings):
        if site.profile and site.profile.role_arn != UNKNOWN:
            findings.add(roles.role_problems(account, site.profile, aws))
    with only_warn("that Auto Scaling may use the volumes' key", findings):
        if site.nodes and site.key_arn != UNKNOWN and aws_path("kms_key_id") not in findings.unreadable:
            findings.warnings += kms.launch_doubts(account, site.key_arn)
    with only_warn("the price", findings):
        if site.nodes:
            _find_prices(settings, site)
    if site.nodes and not aws.allowed_cidrs and not shutil.which(route.PLUGIN):
        if settings.verify:
            path = aws_path("allowed_cidrs")
            findings.add(
                [Problem(path, "is empty, and this machine cannot open a tunnel", route.PLUGIN_ADVICE)]
            )
        else:
            findings.warnings.append(f"To reach the cluster from here, {route.PLUGIN_ADVICE}.")


def _check_quotas(settings: Settings, site: Site, findings: Findings) -> None:
    """At the largest size. One choice that the quotas allow is enough."""
    spot, builder = settings.aws.spot, site.builder if site.ami is None else None
    found = [
        list(costs.quota_problems(site.account, kind, site.most_nodes, is_spot, builder))
        for kind in site.kinds
        for is_spot in ((True, False) if spot == PREFER else (bool(spot),))
    ]
    problems = list(
        dict.fromkeys(replace(each, path=path_of_ceiling(settings)) for own in found for each in own)
    )
    if all(found):
        findings.add(problems)
    else:
        findings.warnings += [
            f"Some of the choices {each.what}, so a start may have to skip them." for each in problems
        ]


def _find_prices(settings: Settings, site: Site) -> None:
    prices = {kind.name: costs.hourly_price(site.account, kind) for kind in site.kinds}
    site.prices = {name: price for name, price in prices.items() if price}
    if len(site.prices) < len(prices):  # The dearest may be the one that is missing.
        return
    dearest = max(site.prices.values())
    site.hourly_price = dearest * site.nodes
    about = "at most " * (bool(settings.aws.spot) or len(prices) > 1)
    site.notes.append(
        f"The instances cost {about}{describe_price(settings, site.hourly_price, dearest * site.most_nodes)}."
    )


@contextmanager
def only_warn(subject: str, findings: Findings) -> Iterator[None]:
    try:
        yield
    except AwsError as error:
        findings.warnings.append(f"Could not check {subject}, and went on. {error}")
