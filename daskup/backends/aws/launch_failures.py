"""Auto Scaling reports a failed launch in prose, often without EC2's code. This puts the code first."""

import re

_OTHER_ZONE = "Try another daskup:aws.availabilityZone or instanceType"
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
    ("InsufficientInstanceCapacity", "do not have sufficient", f"{_OTHER_ZONE}, or try again later."),
    ("InsufficientInstanceCapacity", "no Spot capacity", f"{_OTHER_ZONE}, or turn daskup:aws.spot off."),
    ("Unsupported", "not supported in your requested Availability Zone", f"{_OTHER_ZONE}."),
    ("InvalidAMIID.NotFound", "The image id", "Name an AMI of this region in daskup:aws.ami."),
    ("InsufficientFreeAddressesInSubnet", "free addresses", "Name a larger subnet in daskup:aws.subnetId."),
    (
        "Client.InvalidKMSKey.InvalidState",
        "KMS key",
        "Let Auto Scaling's service-linked role use the account's EBS key.",
    ),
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


def explain_launch_failure(message: str) -> str | None:
    """None for a failure that will pass."""
    if _PASSING.search(message):
        return None
    for code, words, advice in _KNOWN:
        if words.lower() in message.lower():
            return f"{code}: {message}\n{advice}"
    return f"{message}\nAWS could not launch an instance. The Auto Scaling group's activity history has more."
