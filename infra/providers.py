"""Every dynamic provider.

Pulumi's state records this module's name and each class's, and `destroy` imports them: neither may ever
change. The classes hold no state, and their properties carry a `format`.
"""

import functools
import json
import secrets
import sys
import time
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from pulumi.dynamic import CreateResult, DiffResult, ResourceProvider, UpdateResult

from daskup.errors import ClusterError, DaskupError
from daskup.infra import certificates, plan_properties
from daskup.infra.readiness import wait_until_proven
from daskup.node.clocks import lifetime_ending
from daskup.node.folder import NodeFolder
from daskup.node.spec import Limits, NodePlan
from daskup.node.state import NodeState
from daskup.record import Connection
from daskup.settings.values import UNKNOWN
from daskup.targets import target_of
from daskup.targets.aws.identity import Identity
from daskup.targets.kubernetes.access import Access
from daskup.targets.kubernetes.layout import Names
from daskup.targets.kubernetes.target import fleet_of
from daskup.targets.local import claim, head

Properties = dict[str, Any]
P = ParamSpec("P")
R = TypeVar("R")


def _plain_errors(method: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return method(*args, **kwargs)
        except (DaskupError, OSError) as error:
            sys.tracebacklimit = 0  # Pulumi's provider host formats whatever is raised as a traceback.
            raise error from None

    return call


def _changed(old: Properties, new: Properties, keys: Iterable[str]) -> list[str]:
    return [key for key in keys if old.get(key) != new.get(key)]


class _Provider(ResourceProvider):
    serialize_as_secret_always = False


class CertificatesProvider(_Provider):
    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(4), props | {"files": certificates.issue()})

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        return DiffResult(changes=certificates.needs_renewal(_olds["files"]))

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_news | {"files": certificates.issue()})


class ReadyProvider(_Provider):
    """Owns nothing, so a failed wait loses track of nothing."""

    @_plain_errors
    def create(self, props: Properties) -> CreateResult:
        self._wait(props, is_start=True)
        return CreateResult(secrets.token_hex(4), props)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        if _changed(_olds, _news, ["run"]) or _news["connection"] == UNKNOWN:
            return DiffResult(changes=True)
        state = target_of(Connection.from_output(_news["connection"], "The stack")).head_state()
        return DiffResult(changes=bool(state and state.short))

    @_plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        # What follows a slash in `run` counts the resizes of one start.
        self._wait(_news, is_start=_olds["run"].partition("/")[0] != _news["run"].partition("/")[0])
        return UpdateResult(_news)

    def _wait(self, props: Properties, is_start: bool) -> None:
        connection = Connection.from_output(props["connection"], "The stack")
        wait_until_proven(connection, props["timeout"], functools.partial(print, flush=True), is_start)


class LocalClaimProvider(_Provider):
    """It precedes every process and its delete ends them all, so an interrupted start loses none."""

    @_plain_errors
    def create(self, props: Properties) -> CreateResult:
        folder = claim.claim_folder(props["label"])
        return CreateResult(folder.name, props | {"folder": str(folder), "ports": claim.claim_ports(folder)})

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        folder = Path(_olds["folder"])
        if not folder.is_dir():
            return DiffResult(changes=True, replaces=["folder"], delete_before_replace=True)
        return DiffResult(changes=claim.ports_were_lost(folder, list(map(int, _olds["ports"]))))

    @_plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_olds | {"ports": claim.claim_ports(Path(_olds["folder"]))})

    @_plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        claim.release(Path(_props["folder"]))


class LocalHeadProvider(_Provider):
    """A replacement restarts everything. An update keeps the scheduler, and its clients."""

    _NEEDS_RESTART = ("folder", "python", "software", "tls", *plan_properties.FIXED_WHILE_RUNNING)

    @_plain_errors
    def create(self, props: Properties) -> CreateResult:
        head.start_head(_folder(props), props["python"], plan_properties.to_plan(props), props["tls"])
        return CreateResult(secrets.token_hex(4), props | {"run": secrets.token_hex(4)})

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        lives_on = _lives_on(head.head_state(_folder(_olds)), _news["limits"])
        replaces = _changed(_olds, _news, self._NEEDS_RESTART) if lives_on else ["run"]
        changes = bool(replaces or _changed(_olds, _news, plan_properties.TAKEN_UP_WHILE_RUNNING))
        return DiffResult(changes=changes, replaces=replaces, delete_before_replace=True)

    @_plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        head.change_head(_folder(_news), plan_properties.to_plan(_news))
        run = secrets.token_hex(4) if _changed(_olds, _news, ["workers"]) else _olds["run"]
        return UpdateResult(_news | {"run": run})

    @_plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        head.stop_head(_folder(_props))


class TokenProvider(_Provider):
    """A random id that stays until `destroy`."""

    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(5), props)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        return DiffResult(changes=False)


class _AwsProvider(_Provider):
    """Keeps what its delete will need up to date. A change of `_IDENTIFIED_BY` makes it another resource."""

    _IDENTIFIED_BY: tuple[str, ...] = ()

    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(4), props)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        changed = _changed(_olds, _news, _news)
        return DiffResult(changes=bool(changed), replaces=_changed(_olds, _news, self._IDENTIFIED_BY))

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_news)


class AwsSweeperProvider(_AwsProvider):
    """Its delete ends what Pulumi does not own: other instances with the stack's tag, and failed bakes."""

    _IDENTIFIED_BY = ("cluster", "vpc")

    @_plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        _extra("aws.cleanup").terminate_tagged(_account(_props), _props["cluster"], _props["vpc"])
        _extra("aws.cleanup").remove_failed_bakes(_account(_props), _props["cluster"])


class AwsBakedAmiProvider(_AwsProvider):
    """Image Builder's own delete leaves the AMI and its snapshots behind."""

    _IDENTIFIED_BY = ("ami",)

    @_plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        said = _extra("aws.cleanup").release_ami(
            _account(_props), _props["ami"], _props["cluster"], _props["keep"]
        )
        print(said, flush=True)


class AwsFleetProvider(_Provider):
    """Owns the running count, which the Auto Scaling groups leave to it."""

    _PLANS = ("head-", "node-")
    _NEEDS_RESTART = (
        "cluster",
        "machines",
        "tls",
        *(plan + part for plan in _PLANS for part in plan_properties.FIXED_WHILE_RUNNING),
    )

    @_plain_errors
    def create(self, props: Properties) -> CreateResult:
        _fleet(props).start(*self._plans(props), int(props["nodes"]))
        return CreateResult(secrets.token_hex(4), props | {"run": secrets.token_hex(4)})

    @_plain_errors
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        # The stored credentials may have expired.
        fleet = _fleet(_olds | {"identity": _news["identity"]})
        lives_on = _lives_on(fleet.state(), _news["head-limits"])
        replaces = _changed(_olds, _news, self._NEEDS_RESTART) if lives_on else ["run"]
        changes = bool(
            replaces
            or fleet.desired_nodes() != _news["nodes"]
            or _changed(_olds, _news, set(_news) - {"run"})
        )
        return DiffResult(changes=changes, replaces=replaces, delete_before_replace=True)

    @_plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        resized = _fleet(_news).change(*self._plans(_news), int(_news["nodes"]))
        new_workers = resized or _changed(_olds, _news, (plan + "workers" for plan in self._PLANS))
        return UpdateResult(_news | {"run": secrets.token_hex(4) if new_workers else _olds["run"]})

    @_plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        _fleet(_props).stop()

    def _plans(self, props: Properties) -> list[NodePlan]:
        return [plan_properties.to_plan(props, prefix) for prefix in self._PLANS]


class KeptBucketProvider(_Provider):
    """Pulumi lets go of a retained resource without a word."""

    def create(self, props: Properties) -> CreateResult:
        return CreateResult(props["bucket"], props)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        return DiffResult(changes=bool(_changed(_olds, _news, ["kept"])))

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_news)

    def delete(self, _id: str, _props: Properties) -> None:
        if _props["kept"]:
            use = f"To use it again, set daskup:gke.bucket to {_id}."
            print(
                f"Kept gs://{_id}. {use} To remove it: gcloud storage rm --recursive gs://{_id}", flush=True
            )


class KubernetesClaimProvider(_Provider):
    """Makes sure of a namespace that the user named, and keeps the stack on the Kubernetes where it is."""

    @_plain_errors
    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(4), self.update("", props, props).outs)

    @_plain_errors
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        if _news["followsCurrentContext"]:
            _extra("kubernetes.claim").refuse_accidental_move(_access(_olds), _access(_news))
        return DiffResult(changes=bool(_changed(_olds, _news, _news)))

    @_plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        if _news["namespace"]:
            _extra("kubernetes.claim").ensure_namespace(_access(_news), _news["namespace"])
        return UpdateResult(_news)


class KubernetesFleetProvider(_Provider):
    """Owns the running count, which the Deployments leave to it."""

    @_plain_errors
    def create(self, props: Properties) -> CreateResult:
        _deployments(props).start(_limits(props))
        return CreateResult(secrets.token_hex(4), props | {"run": secrets.token_hex(4)})

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        if moved := _changed(
            _olds, _news, ["namespace", "cluster"]
        ):  # The old pods must free their GPUs first.
            return DiffResult(changes=True, replaces=moved, delete_before_replace=True)
        if _changed(_olds, _news, set(_news) - {"run"}):
            return DiffResult(changes=True)
        try:
            return DiffResult(changes=not _deployments(_news).is_as_wanted(_limits(_news), _news["objects"]))
        except ClusterError as error:  # A preview goes on, and `up` fails with the same words.
            print(f"Could not see whether the cluster runs. {error}", flush=True)
            return DiffResult(changes=True)

    @_plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        fleet, limits = _deployments(_news), _limits(_news)
        fleet.require(_news["objects"])
        same_pods = limits.cluster_workers and not _changed(_olds, _news, ["pods"])
        if not (same_pods and _lives_on(fleet.state(), _news["limits"])):
            fleet.start(limits)
            return UpdateResult(_news | {"run": secrets.token_hex(4)})
        resized = f"{_olds['run'].partition('/')[0]}/{secrets.token_hex(4)}"
        return UpdateResult(_news | {"run": resized if fleet.change(limits) else _olds["run"]})

    def delete(self, _id: str, _props: Properties) -> None:
        try:
            _deployments(_props).stop()
        except ClusterError as error:  # The Deployments' own delete ends the pods too.
            print(f"Could not stop the pods. {error}", flush=True)


def _lives_on(state: NodeState | None, new_limits: str) -> bool:
    """A lifetime that has passed already gets a fresh start, or `up` would end with a stopped cluster."""
    if state is None or state.ending:
        return False
    return new_limits == UNKNOWN or not lifetime_ending(
        Limits(**json.loads(new_limits)), state.started_at, time.time()
    )


def _extra(module: str) -> Any:
    """On use, since the targets' SDKs are extras."""
    return import_module(f"daskup.targets.{module}")


def _account(props: Properties) -> Any:
    return _extra("aws.account").Account(Identity.model_validate_json(props["identity"]))


def _fleet(props: Properties) -> Any:
    return _extra("aws.fleet").Fleet(_account(props), props["cluster"])


def _access(props: Properties) -> Access:
    return Access.model_validate_json(props["access"])


def _deployments(props: Properties) -> Any:
    return fleet_of(_access(props), Names(props["namespace"], props["cluster"]))


def _limits(props: Properties) -> Limits:
    return Limits(**json.loads(props["limits"]))


def _folder(props: Properties) -> NodeFolder:
    return NodeFolder(Path(props["folder"]))
