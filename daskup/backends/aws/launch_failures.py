"""Auto Scaling reports a failed launch in prose, often without EC2's code. This puts the code first."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_OTHER_ZONE = "Try another daskup:aws.availabilityZone or instanceType"
# Capacity shifts within minutes, and Auto Scaling goes on trying.
_NO_CAPACITY = "InsufficientInstanceCapacity"
_SHORTAGES = (_NO_CAPACITY, "MaxSpotInstanceCountExceeded", "Unsupported", "VcpuLimitExceeded")
_NO_SPOT = f"{_OTHER_ZONE}, or set daskup:aws.spot to prefer."
_KEY_ADVICE = (
    "Check that the KMS key of the volumes, by default the account's EBS key, is enabled, and that its "
    "policy lets the role AWSServiceRoleForAutoScaling use it and create grants."
)
# EC2's code, words of its message, and what to do.
_KNOWN = (
    (
        "VcpuLimitExceeded",
        "vCPU limit",
        "Ask for more vCPUs of this family in Service Quotas, or use fewer workers.",
    ),
    (
        "MaxSpotInstanceCountExceeded",
        "spot instance count",
        "Ask for more spot vCPUs in Service Quotas, or turn daskup:aws.spot off.",
    ),
    (_NO_CAPACITY, "no Spot capacity", _NO_SPOT),
    (_NO_CAPACITY, "UnfulfillableCapacity", _NO_SPOT),
    (_NO_CAPACITY, "do not have sufficient", f"{_OTHER_ZONE}, or try again later."),
    (_NO_CAPACITY, _NO_CAPACITY, f"{_OTHER_ZONE}, or try again later."),
    ("Unsupported", "not supported in your requested Availability Zone", f"{_OTHER_ZONE}."),
    ("InvalidAMIID.NotFound", "The image id", "Name an AMI of this region in daskup:aws.ami."),
    ("InsufficientFreeAddressesInSubnet", "free addresses", "Name a larger subnet in daskup:aws.subnetId."),
    ("Client.InvalidKMSKey.InvalidState", "KMS key", _KEY_ADVICE),
    ("Client.InternalError", "Client error on launch", _KEY_ADVICE),
    (
        "PendingVerification",
        "being validated",
        "AWS is still verifying the account for this region. Wait for its email.",
    ),
)
# These pass by themselves, as a new role or a freed interface becomes known, and Auto Scaling tries again.
_PASSING = re.compile(
    r"Invalid IAM Instance Profile|Authentication Failure|attempting to assume role|(currently|\]) in use",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class LaunchFailure:
    # AWS's words, and on a second line what to do.
    explanation: str
    may_pass: bool
    # Whether another type, zone or market may do better.
    is_shortage: bool = False


def failure_in(activity: Mapping[str, Any]) -> LaunchFailure | None:
    has_failed = activity.get("StatusCode") in ("Failed", "Cancelled")
    return explain_launch_failure(activity.get("StatusMessage", "")) if has_failed else None


def explain_launch_failure(message: str) -> LaunchFailure:
    if _PASSING.search(message):
        return LaunchFailure(message, may_pass=True)
    for code, words, advice in _KNOWN:
        if words.lower() in message.lower():
            named = message if message.startswith(code) else f"{code}: {message}"
            return LaunchFailure(f"{named}\n{advice}", code == _NO_CAPACITY, code in _SHORTAGES)
    advice = "AWS could not launch an instance. The Auto Scaling group's activity history has more."
    return LaunchFailure(f"{message}\n{advice}", may_pass=False)
