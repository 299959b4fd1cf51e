"""The AWS target's providers."""

import json
from typing import TYPE_CHECKING, ClassVar

from daskup.backends.aws.backend import AwsBackend
from daskup.backends.aws.identity import Identity
from daskup.backends.base import Backend
from daskup.infra.providers.base import (
    Cleanup,
    Properties,
    plain_errors,
)
from daskup.infra.providers.cluster import ClusterProvider

if TYPE_CHECKING:
    from daskup.backends.aws.account import Account


class StrayInstances(Cleanup):
    """Its delete ends what Pulumi does not own: other instances with the stack's tag, and failed bakes."""

    _IDENTIFIED_BY = ("cluster", "vpc")

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        from daskup.backends.aws import cleanup

        cleanup.terminate_tagged(_account(_props), _props["cluster"], _props["vpc"])
        cleanup.remove_failed_bakes(_account(_props), _props["cluster"])


class BakedAmi(Cleanup):
    """Image Builder's own delete leaves the AMI and its snapshots behind."""

    _IDENTIFIED_BY = ("ami",)

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        from daskup.backends.aws import cleanup

        said = cleanup.release_ami(_account(_props), _props["ami"], _props["cluster"], _props["keep"])
        print(said, flush=True)


class AddressLink(Cleanup):
    _IDENTIFIED_BY = ("address",)

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        from daskup.backends.aws import cleanup

        cleanup.unlink_address(_account(_props), _props["address"])


class Cluster(ClusterProvider):
    """Owns the running count, which the Auto Scaling groups leave to it."""

    PLACE = ("cluster",)
    ACCESS = ("identity",)
    OF_START = ("run", "headIp")
    FIXED: ClassVar = {"machines": "its instances or their image", "tls": "its certificates"}
    PLANS: ClassVar = {"head": "head-", "node": "node-"}

    @classmethod
    def backend(cls, props: Properties) -> Backend:
        return AwsBackend({"cluster": props["cluster"], "identity": json.loads(props["identity"])})

    @classmethod
    def node_count(cls, props: Properties) -> int:
        return int(props["nodes"])

    @classmethod
    def most_nodes(cls, props: Properties) -> int:
        return int(props.get("mostNodes") or props["nodes"])


def _account(props: Properties) -> "Account":
    from daskup.backends.aws.account import Account

    return Account(Identity.model_validate_json(props["identity"]))
