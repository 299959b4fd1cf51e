"""What `destroy` does about the things that Pulumi does not own."""

from typing import Any

from daskup.backends.aws.account import Account, aws_errors, filters, tag_filter, tag_of
from daskup.backends.aws.layout import CLUSTER_TAG, RECIPE_TAG

_NOT_GONE = {
    "Name": "instance-state-name",
    "Values": ["pending", "running", "shutting-down", "stopping", "stopped"],
}


def terminate_tagged(account: Account, cluster: str, vpc: str) -> None:
    """Such as those that dask-cloudprovider started."""
    wanted = [tag_filter(CLUSTER_TAG, cluster), *filters(vpc_id=vpc), _NOT_GONE]
    reservations = account.items("ec2", "describe_instances", "Reservations", Filters=wanted)
    if ids := [instance["InstanceId"] for each in reservations for instance in each["Instances"]]:
        print(f"Terminating the stack's other instances: {', '.join(ids)}", flush=True)
        account.call("ec2", "terminate_instances", InstanceIds=ids)
        with aws_errors():
            waiter = account.client("ec2").get_waiter("instance_terminated")
            waiter.wait(InstanceIds=ids, WaiterConfig={"Delay": 5, "MaxAttempts": 240})


def unlink_address(account: Account, address: str) -> None:
    """AWS releases only an address that leads nowhere, and Pulumi does not know where a start has put it."""
    for found in account.call("ec2", "describe_addresses", Filters=filters(allocation_id=address))[
        "Addresses"
    ]:
        if association := found.get("AssociationId"):
            account.call("ec2", "disassociate_address", AssociationId=association)


def release_ami(account: Account, ami: str, cluster: str, keep: bool) -> str:
    """Returns what became of it."""
    found = account.call("ec2", "describe_images", Filters=filters(image_id=ami))["Images"]
    if not found:
        return f"The AMI {ami} is gone already."
    # The name without its token, so that a stack owns what it baked before an earlier destroy.
    baked_by = (tag_of(found[0], CLUSTER_TAG) or "").rpartition("-")[0]
    if keep or baked_by != cluster.rpartition("-")[0]:
        why = "the next `up` uses it again" if keep else "another stack baked it"
        return (
            f"Kept the AMI {ami}, as {why}. Its snapshots bill until you run: aws ec2 deregister-image "
            f"--region {account.region} --image-id {ami} --delete-associated-snapshots"
        )
    return _remove(account, found[0])


def remove_failed_bakes(account: Account, cluster: str) -> None:
    """An AMI gets its recipe's tag only once it has passed its tests."""
    found = account.call(
        "ec2", "describe_images", Owners=["self"], Filters=[tag_filter(CLUSTER_TAG, cluster)]
    )
    for image in found["Images"]:
        if not tag_of(image, RECIPE_TAG):
            print(_remove(account, image), flush=True)


def _remove(account: Account, image: dict[str, Any]) -> str:
    account.call("ec2", "deregister_image", ImageId=image["ImageId"])
    for mapping in image["BlockDeviceMappings"]:
        if "Ebs" in mapping:
            account.call("ec2", "delete_snapshot", SnapshotId=mapping["Ebs"]["SnapshotId"])
    return f"Removed the AMI {image['ImageId']} and its snapshots."
