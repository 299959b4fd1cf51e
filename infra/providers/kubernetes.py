"""The Kubernetes targets' providers."""

import json
import secrets
from typing import TYPE_CHECKING

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.errors import ClusterError
from daskup.infra.providers.base import (
    Properties,
    Provider,
    changed_keys,
    is_alive,
    may_stay_stopped,
    plain_errors,
)
from daskup.node.spec import Limits
from daskup.node.stored import from_stored
from daskup.targets.kubernetes.access import Access
from daskup.targets.kubernetes.layout import Names
from daskup.targets.kubernetes.target import fleet_of

if TYPE_CHECKING:
    from daskup.targets.kubernetes import fleet


class Claim(Provider):
    """Makes sure of a namespace that the user named, and keeps the stack on the Kubernetes where it is."""

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(4), self.update("", props, props).outs)

    @plain_errors
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        from daskup.targets.kubernetes.claim import refuse_accidental_move

        if _news["followsCurrentContext"]:
            refuse_accidental_move(_access(_olds), _access(_news))
        return DiffResult(changes=bool(changed_keys(_olds, _news, _news)))

    @plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        from daskup.targets.kubernetes.claim import ensure_namespace

        if _news["namespace"]:
            ensure_namespace(_access(_news), _news["namespace"])
        return UpdateResult(_news)


class Fleet(Provider):
    """Owns the running count, which the Deployments leave to it."""

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        _deployments(props).start(_limits(props))
        return CreateResult(secrets.token_hex(4), props | {"run": secrets.token_hex(4)})

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        if moved := changed_keys(
            _olds, _news, ["namespace", "cluster"]
        ):  # The old pods must free their GPUs first.
            return DiffResult(changes=True, replaces=moved, delete_before_replace=True)
        if changed_keys(_olds, _news, set(_news) - {"run"}):
            return DiffResult(changes=True)
        try:
            fleet = _deployments(_news)
            workers = 0 if may_stay_stopped(fleet.state()) else _limits(_news).cluster_workers
            return DiffResult(changes=not fleet.is_as_wanted(workers, _news["objects"]))
        except ClusterError as error:  # A preview goes on, and `up` fails with the same words.
            print(f"Could not see whether the cluster runs. {error}", flush=True)
            return DiffResult(changes=True)

    @plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        fleet, limits = _deployments(_news), _limits(_news)
        fleet.require(_news["objects"])
        same_pods = limits.cluster_workers and not changed_keys(_olds, _news, ["pods"])
        if not (same_pods and is_alive(fleet.state(), _news["limits"])):
            fleet.start(limits)
            return UpdateResult(_news | {"run": secrets.token_hex(4)})
        resized = f"{_olds['run'].partition('/')[0]}/{secrets.token_hex(4)}"
        return UpdateResult(_news | {"run": resized if fleet.change(limits) else _olds["run"]})

    def delete(self, _id: str, _props: Properties) -> None:
        try:
            _deployments(_props).stop()
        except ClusterError as error:  # The Deployments' own delete ends the pods too.
            print(f"Could not stop the pods. {error}", flush=True)


class KeptBucket(Provider):
    """Pulumi lets go of a retained resource without a word."""

    def create(self, props: Properties) -> CreateResult:
        return CreateResult(props["bucket"], props)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        return DiffResult(changes=bool(changed_keys(_olds, _news, ["kept"])))

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_news)

    def delete(self, _id: str, _props: Properties) -> None:
        if _props["kept"]:
            use = f"To use it again, set daskup:gke.bucket to {_id}."
            print(
                f"Kept gs://{_id}. {use} To remove it: gcloud storage rm --recursive gs://{_id}", flush=True
            )


def _access(props: Properties) -> Access:
    return Access.model_validate_json(props["access"])


def _deployments(props: Properties) -> "fleet.Fleet":
    return fleet_of(_access(props), Names(props["namespace"], props["cluster"]))


def _limits(props: Properties) -> Limits:
    return from_stored(Limits, json.loads(props["limits"]))
