"""What an instance type really has. Names mislead: a 16xlarge has one GPU where a 12xlarge has four."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from daskup.backends.aws.account import Account, AwsError, filters
from daskup.settings.hardware import GpuModel
from daskup.settings.values import BadValueError

# EC2 counts what the hardware has. ECC, the driver and the kernel keep some of it.
_USABLE_SHARE = 15 / 16
_TOO_OLD_FOR_CUDF = ("K520", "K80", "M60")
# The default base AMI has NVIDIA's open driver, which begins with Turing.
_TOO_OLD_FOR_OPEN_DRIVER = ("V100",)
_EXAMPLES = "such as g4dn.xlarge, g6.xlarge or g6e.12xlarge"


@dataclass(frozen=True)
class InstanceType:
    name: str
    architecture: str
    vcpus: int
    memory: int
    gpu_count: int
    gpu: GpuModel | None
    zones: tuple[str, ...]


def describe_type(account: Account, name: str, needs_gpu: bool, on_default_base: bool) -> InstanceType:
    try:
        found = account.call("ec2", "describe_instance_types", InstanceTypes=[name])["InstanceTypes"]
    except AwsError as error:
        if not error.code.startswith("InvalidInstanceType"):
            raise
        found = []
    zones = zones_offering(account, name) if found else ()
    if not zones:
        raise BadValueError(
            f"{account.region} has no instance type {name}", f"name one that it offers, {_EXAMPLES}"
        )
    gpus = [gpu for gpu in found[0].get("GpuInfo", {}).get("Gpus", []) if gpu["Manufacturer"] == "NVIDIA"]
    model = None
    if needs_gpu:
        if not gpus:
            fix = f"name a type that has one, {_EXAMPLES}, or set daskup:gpu to none"
            raise BadValueError(f"{name} has no NVIDIA GPU", fix)
        if gpus[0]["Name"] in _TOO_OLD_FOR_CUDF or not gpus[0]["Count"]:
            why = "is too old for cuDF" if gpus[0]["Count"] else "is only a slice, which needs another driver"
            raise BadValueError(f"the {gpus[0]['Name']} of {name} {why}", f"name another type, {_EXAMPLES}")
        if on_default_base and gpus[0]["Name"] in _TOO_OLD_FOR_OPEN_DRIVER:
            raise BadValueError(
                f"the default base AMI has no driver for the {gpus[0]['Name']} of {name}",
                f"name another type, {_EXAMPLES}, or a daskup:aws.baseAmi with NVIDIA's proprietary driver",
            )
        model = GpuModel(f"{gpus[0]['Name']} of {name}", _usable(gpus[0]["MemoryInfo"]["SizeInMiB"]))
    return InstanceType(
        name=name,
        architecture="arm64" if "arm64" in found[0]["ProcessorInfo"]["SupportedArchitectures"] else "x86_64",
        vcpus=found[0]["VCpuInfo"]["DefaultVCpus"],
        memory=_usable(found[0]["MemoryInfo"]["SizeInMiB"]),
        gpu_count=sum(gpu["Count"] for gpu in gpus),
        gpu=model,
        zones=zones,
    )


def require_alike(kinds: Sequence[InstanceType]) -> None:
    """The nodes share an image and a count of workers."""
    first = kinds[0]
    for kind in kinds:
        if kind.gpu_count != first.gpu_count:
            what = f"{first.name} has {first.gpu_count} GPUs, and {kind.name} has {kind.gpu_count}"
            raise BadValueError(what, "list only types with the same count")
        if kind.architecture != first.architecture:
            what = f"{first.name} is {first.architecture}, and {kind.name} is {kind.architecture}"
            raise BadValueError(what, "list only types of one architecture")
    if not common_zones(kinds):
        raise BadValueError("no zone offers all of these types", "remove the rarest")


def common_zones(kinds: Sequence[InstanceType]) -> tuple[str, ...]:
    return tuple(zone for zone in kinds[0].zones if all(zone in kind.zones for kind in kinds))


def zones_offering(account: Account, name: str) -> tuple[str, ...]:
    """The region's own zones first, then Local Zones."""
    offerings = account.items(
        "ec2",
        "describe_instance_type_offerings",
        "InstanceTypeOfferings",
        LocationType="availability-zone",
        Filters=filters(instance_type=name),
    )
    zones = {each["Location"] for each in offerings}
    return tuple(sorted(zones, key=lambda zone: (not re.fullmatch(rf"{account.region}[a-z]", zone), zone)))


def _usable(mebibytes: int) -> int:
    return int(mebibytes * _USABLE_SHARE) * 2**20
