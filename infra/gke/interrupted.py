"""The ids of the Google resources. Enabling an API or granting a role again does no harm."""

from collections.abc import Collection
from typing import Any

from daskup.infra.interrupted import Recovery

_IDS = {
    "Account": "projects/{project}/serviceAccounts/{accountId}@{project}.iam.gserviceaccount.com",
    "Bucket": "{name}",
    "Cluster": "projects/{project}/locations/{location}/clusters/{name}",
    "Network": "projects/{project}/global/networks/{name}",
    "NodePool": "{cluster}/nodePools/{name}",
    "Router": "projects/{project}/regions/{region}/routers/{name}",
    "RouterNat": "{project}/{region}/{router}/{name}",
    "Subnetwork": "projects/{project}/regions/{region}/subnetworks/{name}",
}


def _id_of(
    kind: str, inputs: dict[str, Any], _provider: dict[str, Any], _taken: Collection[str]
) -> str | None:
    template = _IDS.get(kind.rpartition(":")[2])
    return template and template.format_map(inputs)


RECOVERY = Recovery(_id_of, without_token=("projects/service:Service",))
