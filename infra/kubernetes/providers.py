"""The Kubernetes targets' providers."""

import json
import secrets
from typing import ClassVar

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.backends.kubernetes.access import Access
from daskup.backends.kubernetes.backend import KubernetesBackend
from daskup.errors import ClusterError
from daskup.infra.providers.base import Properties, Provider, changed_keys, plain_errors, say
from daskup.infra.providers.cluster import ClusterProvider, stop_cluster
from daskup.lifecycle import ClusterState, Decision


class Reservation(Provider):
    """Makes sure of a namespace that the user named, and keeps the stack on the Kubernetes where it is."""

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(4), self.update("", props, props).outs)

    @plain_errors
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        from daskup.backends.kubernetes.reservation import refuse_accidental_move

        if _news["followsCurrentContext"]:
            refuse_accidental_move(_access(_olds), _access(_news))
        return DiffResult(changes=bool(changed_keys(_olds, _news, _news)))

    @plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        from daskup.backends.kubernetes.reservation import ensure_namespace

        if _news["namespace"]:
            ensure_namespace(_access(_news), _news["namespace"])
        return UpdateResult(_news)


class Cluster(ClusterProvider):
    """Owns the running count, which the Deployments leave to it."""

    PLACE = ("namespace", "cluster")
    ACCESS = ("access",)
    FIXED: ClassVar = {"pods": "its pods, their options or their certificates", "pools": "its node pools"}

    @classmethod
    def backend(cls, props: Properties) -> KubernetesBackend:
        return KubernetesBackend(
            {key: props[key] for key in cls.PLACE} | {"access": json.loads(props["access"])}
        )

    @classmethod
    def node_count(cls, props: Properties) -> int:
        return int(json.loads(props["limits"])["cluster_workers"])

    @classmethod
    def most_nodes(cls, props: Properties) -> int:
        return max(cls.node_count(props), int(json.loads(props["limits"]).get("max_workers", 0)))

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        claims = {each.get("claim", "null") for each in (_olds, _news)}
        if len(claims) > 1 and "null" not in claims:
            say("A results volume that exists keeps its size and class. To grow it, edit its claim.")
        return super().diff(_id, _olds, _news)

    def _decide(self, olds: Properties, news: Properties) -> tuple[Decision, ClusterState]:
        # In a preview, an object that is new to the stack does not exist yet.
        self.backend(news).deployments.require([each for each in news["objects"] if each in olds["objects"]])
        return super()._decide(olds, news)

    def delete(self, _id: str, _props: Properties) -> None:
        try:
            stop_cluster(self.backend(_props))
        except ClusterError as error:  # The Deployments' own delete ends the pods too.
            say(f"Could not stop the pods. {error}")


def _access(props: Properties) -> Access:
    return Access.model_validate_json(props["access"])
