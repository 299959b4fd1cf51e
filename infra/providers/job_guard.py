"""The resource that refuses an `up` before it changes anything under a job."""

import json
import secrets
import time
from dataclasses import asdict, replace

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.backends.base import Backend
from daskup.backends.registry import backend_of
from daskup.errors import ClusterError
from daskup.infra.providers.base import Properties, Provider, changed_keys, plain_errors
from daskup.infra.providers.running_jobs import JOB_POLICY, protect_running_jobs
from daskup.lifecycle import Action, ClusterSpec, Decision, decide
from daskup.node.spec import Limits
from daskup.node.stored import from_stored
from daskup.record import Connection

_UPGRADE = Decision(Action.RESTART, "All nodes restart for the upgrade.", ends_all_jobs=True)
_UNFINISHED = replace(_UPGRADE, summary="An earlier `up` was to restart all nodes, and did not finish.")
_MOVE = replace(_UPGRADE, summary="The cluster stops, and starts in its new place.")
_UNSEEN = replace(_UPGRADE, summary="The cluster's settings have changed.")


def spec_as_text(spec: ClusterSpec) -> str:
    return json.dumps(asdict(spec) | {"nodes": [spec.nodes.start, spec.nodes.stop]})


def _spec_from_text(text: str) -> ClusterSpec:
    data = json.loads(text)
    limits = data["limits"] and from_stored(Limits, data["limits"])
    return ClusterSpec(data["fixed"], data["workers"], limits, range(*data["nodes"]))


class JobGuard(Provider):
    """All of a cluster's other resources depend on it, so its refusal comes before any of them changes.

    It holds the cluster's `spec` as far as the settings tell it, and a `connection` that needs no resource.
    An `up` may fail after it has passed. So when it lets a restart through, it notes in `outdated` the start
    time of the cluster that is to go, and that cluster's spec.
    """

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        outdated = ""
        # A cluster that runs already is an earlier release's.
        if started_at := _started_at(backend := _backend(props)):
            protect_running_jobs(_UPGRADE, backend, props[JOB_POLICY], _record(props))
            outdated = json.dumps([started_at, None])
        return CreateResult(secrets.token_hex(4), props | {"outdated": outdated})

    @plain_errors
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        """It never refuses, since a refresh calls it too."""
        if changed_keys(_olds, _news, ["spec", "place", "connection"]):
            return DiffResult(changes=True)
        return DiffResult(changes=_decision(_olds, _news).ends_all_jobs)

    @plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        # The stored credentials may have expired, but only they lead to a place that is being left.
        known, decision = (_olds, _MOVE) if _has_moved(_olds, _news) else (_news, _decision(_olds, _news))
        protect_running_jobs(decision, _backend(known), _news[JOB_POLICY], _record(known))
        started_at = _started_at(_backend(_news))
        noted_at, noted_spec = json.loads(_olds["outdated"] or "[null, null]")
        running = noted_spec if noted_at == started_at else _olds["spec"]
        is_current = running and _spec_from_text(running).fixed == _spec_from_text(_news["spec"]).fixed
        outdated = json.dumps([started_at, running]) if started_at and not is_current else ""
        return UpdateResult(_news | {"outdated": outdated})


def _record(props: Properties) -> Connection:
    return Connection.from_output(props["connection"], "The stack")


def _backend(props: Properties) -> Backend:
    return backend_of(_record(props))


def _started_at(backend: Backend) -> float | None:
    """None unless the cluster is known to run."""
    head = backend.head_state()
    return head.started_at if head and not head.ending else None


def _has_moved(olds: Properties, news: Properties) -> bool:
    """Another host or account may or may not lead to the same cluster."""
    if olds["place"] != news["place"]:
        return True
    if olds["connection"] == news["connection"]:
        return False
    return _started_at(_backend(olds)) not in (None, _started_at(_backend(news)))


def _decision(olds: Properties, news: Properties) -> Decision:
    old, new = _spec_from_text(olds["spec"]), _spec_from_text(news["spec"])
    try:
        state = _backend(news).state()
    except ClusterError:
        is_harmless = replace(old, limits=new.limits) == new and not olds["outdated"]
        return Decision(Action.KEEP) if is_harmless else _UNSEEN
    decision = decide(old, new, state, time.time())
    noted_at = olds["outdated"] and json.loads(olds["outdated"])[0]
    is_outdated = state.is_running and state.head and state.head.started_at == noted_at
    return _UNFINISHED if is_outdated and not decision.ends_all_jobs else decision
