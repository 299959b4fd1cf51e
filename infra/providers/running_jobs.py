"""Keeps an `up` from ending a job that nobody told it to end."""

import json
import os
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.backends.base import Backend
from daskup.backends.registry import backend_of
from daskup.client.running_jobs import ask_for_running_jobs
from daskup.client.session import Session
from daskup.errors import ClusterError, DaskupError
from daskup.infra.progress import stop_if_cancelled
from daskup.infra.providers.base import Properties, Provider, changed_keys, is_unknown, plain_errors, say
from daskup.lifecycle import Action, ClusterSpec, Decision, decide
from daskup.node.spec import Limits
from daskup.node.state import RunningJob, name_jobs
from daskup.node.stored import from_stored
from daskup.program_variables import INTERRUPT, REFUSAL_MARKER, RUNNING_JOBS, WAIT, leave_marker
from daskup.record import Connection

# A property that is true where `interruptJobs` is set. Providers tell a preview by its being unknown.
JOB_POLICY = "interruptJobs"
_CHOICES = (
    "Wait with `daskup up --wait`. To end jobs, use `daskup up --force`, or set daskup:interruptJobs to true."
)


def protect_running_jobs(
    decision: Decision, backend: Backend, policy: object, record: Connection | None = None
) -> bool:
    """Raise if the decision would end a job, or wait for that job if asked to. Returns whether it waited."""
    choice = os.environ.get(RUNNING_JOBS) or (INTERRUPT if policy is True else None)
    if not (decision.ends_all_jobs or decision.restarts_workers) or choice == INTERRUPT:
        return False
    said, began = "", time.monotonic()
    while jobs := [job for job in _running_jobs(backend, record) if decision.ends(job)]:
        names = name_jobs(jobs)
        if is_unknown(policy):
            say(f"That would end {names}. `up` refuses to, unless it is told to wait or to end jobs.")
            return False
        if choice != WAIT:
            leave_marker(REFUSAL_MARKER)
            raise DaskupError(f"{decision.summary} That would end {names}, so `up` stops here.\n{_CHOICES}")
        if names != said:
            say(f"Waiting for {names} to end.")
            said = names
        stop_if_cancelled("The wait was interrupted, and the cluster was left as it is.")
        time.sleep(min(10, 2 * backend.poll_seconds + (time.monotonic() - began) / 20))
    return bool(said)


def _running_jobs(backend: Backend, record: Connection | None) -> Sequence[RunningJob]:
    head = backend.head_state()
    if head is None or head.ending:
        return []
    if head.jobs is not None or not (record and head.ready):
        return head.jobs or []
    # The agent of release 0.1.0 does not record its jobs.
    try:
        with Session(record) as session:
            return ask_for_running_jobs(session)
    except ClusterError as error:
        raise DaskupError(
            f"The upgrade restarts the nodes, and cannot see whether jobs run on them. {error}\n"
            "If `daskup jobs` shows none, use `daskup up --force`."
        ) from None


def spec_as_text(spec: ClusterSpec) -> str:
    return json.dumps(asdict(spec) | {"nodes": [spec.nodes.start, spec.nodes.stop]})


def _spec_from_text(text: str) -> ClusterSpec:
    data = json.loads(text)
    limits = data["limits"] and from_stored(Limits, data["limits"])
    return ClusterSpec(data["fixed"], data["workers"], limits, range(*data["nodes"]))


class JobGuard(Provider):
    """All of a cluster's other resources depend on it, so its refusal comes before any of them changes.

    It holds the cluster's `spec` as far as the settings tell it, and a `connection` that needs no resource.
    """

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        # A cluster that runs already is an earlier release's.
        upgrade = Decision(Action.RESTART, "All nodes restart for the upgrade.", ends_all_jobs=True)
        record = Connection.from_output(props["connection"], "The stack")
        protect_running_jobs(upgrade, backend_of(record), props[JOB_POLICY], record)
        return CreateResult(secrets.token_hex(4), props)

    @plain_errors
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        changes = bool(changed_keys(_olds, _news, ["spec", "place", "connection"]))
        has_moved = _news["place"] != _olds["place"]
        # The stored credentials may have expired, but only they lead to a place that is being left.
        known = _olds if has_moved or is_unknown(_news["connection"]) else _news
        backend = backend_of(Connection.from_output(known["connection"], "The stack"))
        if changes and not is_unknown(_news[JOB_POLICY]) and (decision := _decision(_olds, _news, backend)):
            protect_running_jobs(decision, backend, _news[JOB_POLICY])
        return DiffResult(changes=changes)

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_news)


def _decision(olds: Properties, news: Properties, backend: Backend) -> Decision | None:
    """None where the target cannot be asked. The steps that follow cannot stop the cluster either."""
    old = _spec_from_text(olds["spec"])
    new = old if is_unknown(news["spec"]) else _spec_from_text(news["spec"])
    if news["place"] != olds["place"]:
        new = replace(old, fixed={**old.fixed, "where it runs": news["place"]})
    with suppress(ClusterError):
        return decide(old, new, backend.state(), time.time())
    return None
