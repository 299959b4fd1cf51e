"""The one provider that starts, changes and stops a cluster, on every target."""

import json
import secrets
import time
from typing import ClassVar

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.backends.base import Backend, Launch
from daskup.backends.waiting import comes_true
from daskup.errors import ClusterError
from daskup.infra import plan_properties
from daskup.infra.progress import stop_if_cancelled
from daskup.infra.providers.base import (
    NOT_STARTED,
    Properties,
    Provider,
    changed_keys,
    is_rotating_keys,
    is_unknown,
    keeps_stopped,
    plain_errors,
    rotation_leaves_stopped,
    say,
)
from daskup.infra.providers.running_jobs import JOB_POLICY, protect_running_jobs
from daskup.lifecycle import Action, ClusterSpec, ClusterState, Decision, decide
from daskup.node.spec import Limits
from daskup.node.state import describe_stop
from daskup.node.stored import from_stored

_RETIREMENT_SECONDS = 90


class ClusterProvider(Provider):
    """A target's subclass says only what its stored properties mean. `decide` says what to do.

    The output `run` is a start's id. After a slash follows an id for the latest change of its workers.
    """

    # The properties that say where the cluster is. If one changes, the old cluster is stopped first.
    PLACE: ClassVar[tuple[str, ...]] = ()
    # The properties that say how to reach it, such as credentials. A change in them restarts nothing.
    ACCESS: ClassVar[tuple[str, ...]] = ()
    # The properties that running nodes cannot take up, each with its name in a message.
    FIXED: ClassVar[dict[str, str]] = {}
    # The outputs that a start decides.
    OF_START: ClassVar[tuple[str, ...]] = ("run", "job")
    # By role, the prefix of the properties that hold its plan.
    PLANS: ClassVar[dict[str, str]] = {}

    @classmethod
    def backend(cls, props: Properties) -> Backend:
        raise NotImplementedError

    @classmethod
    def node_count(cls, props: Properties) -> int:
        return 1

    @classmethod
    def most_nodes(cls, props: Properties) -> int:
        """Where the backend reports a count, the head may raise it up to this."""
        return cls.node_count(props)

    @classmethod
    def spec(cls, props: Properties) -> ClusterSpec:
        names = dict.fromkeys(cls.PLACE, "where it runs") | {"agent": "daskup's release"} | cls.FIXED
        for prefix in cls.PLANS.values():
            names |= {prefix + part: name for part, name in plan_properties.FIXED_WHILE_RUNNING.items()}
        fixed: dict[str, list[object]] = {}
        for key, name in names.items():
            fixed.setdefault(name, []).append(props.get(key))
        workers = [props[f"{prefix}workers"] for prefix in cls.PLANS.values()]
        nodes = range(cls.node_count(props), cls.most_nodes(props) + 1)
        return ClusterSpec(fixed, workers, cls.limits(props), nodes)

    @classmethod
    def limits(cls, props: Properties) -> Limits | None:
        text = props[f"{cls.PLANS.get('head', '')}limits"]
        return None if is_unknown(text) else from_stored(Limits, json.loads(text))

    def observe(self, props: Properties) -> ClusterState:
        return self.backend(props).state()

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(4), self._start(props))

    @plain_errors
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        changed = changed_keys(_olds, _news, _news.keys() - {JOB_POLICY, *self.OF_START})
        has_new_access = bool({*changed} & {*self.ACCESS})
        if any(is_unknown(_news[key]) for key in (*self.PLACE, *self.ACCESS)):
            # The cluster cannot be asked. With new access, a preview lacks even a place that stays.
            moved = [] if has_new_access else [key for key in self.PLACE if key in changed]
            return DiffResult(changes=True, replaces=moved, delete_before_replace=True)
        if moved := [key for key in self.PLACE if key in changed]:
            say("The cluster stops, and starts in its new place.")
            return DiffResult(changes=True, replaces=moved, delete_before_replace=True)
        try:
            decision, state = self._decide(_olds, _news)
        except ClusterError as error:  # A preview goes on, and `up` fails with the same words.
            say(f"Could not see whether the cluster runs. {error}")
            return DiffResult(changes=True)
        if rotation_leaves_stopped(state.head):
            say("The cluster stays stopped, and takes up the new keys at the next `up`.")
        elif decision.action is Action.RESTART and state.head and state.head.ending:
            say(f"{describe_stop(state.head)}\n`up` starts it again.")
        elif decision.summary:
            say(decision.summary)
        # The guard has asked already, but a job may have begun since, as during the bake of an image.
        # A refresh calls this too, with the stored properties, and must not be refused.
        policy = _news.get(JOB_POLICY)
        if (changed or is_unknown(policy)) and protect_running_jobs(decision, self.backend(_news), policy):
            decision, _ = self._decide(_olds, _news)
        # A replacement would stop the cluster with the old access, which may have expired.
        # In a rotation, its start could not tell that the cluster had been waiting in a queue.
        if decision.action is Action.RESTART and not (has_new_access or is_rotating_keys()):
            return DiffResult(changes=True, replaces=changed or ["run"], delete_before_replace=True)
        return DiffResult(changes=bool(changed) or decision.action is not Action.KEEP)

    @plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        decision, _ = self._decide(_olds, _news)
        protect_running_jobs(decision, backend := self.backend(_news), _news[JOB_POLICY])
        if decision.action is Action.RESTART:
            return UpdateResult(self._start(_news))
        if decision.action is not Action.KEEP:
            backend.update(self._launch(_news))
        # Scaling a cluster that has stopped meanwhile would start nodes with no head.
        if decision.nodes is not None and _state_after_retirement(backend, decision.nodes).is_running:
            backend.scale(decision.nodes)
        outputs = _news | {key: _olds[key] for key in self.OF_START if key in _olds}
        if decision.restarts_workers or decision.nodes is not None:
            outputs["run"] = f"{_olds['run'].partition('/')[0]}/{secrets.token_hex(4)}"
        return UpdateResult(outputs)

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        stop_cluster(self.backend(_props))

    def _decide(self, olds: Properties, news: Properties) -> tuple[Decision, ClusterState]:
        state = self.observe(news)
        return decide(self.spec(olds), self.spec(news), state, time.time(), keeps_stopped()), state

    def _launch(self, props: Properties) -> Launch:
        plans = {role: plan_properties.to_plan(props, prefix) for role, prefix in self.PLANS.items()}
        limits = self.limits(props)
        assert limits
        return Launch(limits, self.node_count(props), plans, props, _show_progress)

    def _start(self, props: Properties) -> Properties:
        backend = self.backend(props)
        if is_rotating_keys():
            head = backend.state().head
            if head:  # Nodes that are still on their way out hold the old keys.
                stop_cluster(backend)
            if rotation_leaves_stopped(head):
                return {**props, "run": NOT_STARTED}
        return {**props, **backend.start(self._launch(props)), "run": secrets.token_hex(4)}


def _show_progress(line: str) -> None:
    stop_if_cancelled(
        "The start was interrupted. `up` begins it again, and `daskup down` ends what it began."
    )
    if line:
        say(line)


def _state_after_retirement(backend: Backend, nodes: int) -> ClusterState:
    """The head moves data off the nodes that it gives up. The target would end others meanwhile."""

    def is_done() -> bool:
        _show_progress("")
        size = (state := backend.state()).head and state.head.size
        return not (size and state.is_running and (state.nodes or 0) > nodes)

    comes_true(is_done, _RETIREMENT_SECONDS, 1)
    return backend.state()


def stop_cluster(backend: Backend) -> None:
    """The next start forgets how this one ended, so a copy that was cut short is told now."""
    backend.stop()
    if (head := backend.head_state()) and head.copy_failure:
        say(head.copy_failure)
