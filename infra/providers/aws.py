"""The AWS target's providers."""

import secrets
from typing import TYPE_CHECKING

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.infra import plan_properties
from daskup.infra.providers.base import (
    Properties,
    Provider,
    Sweeper,
    changed_keys,
    is_alive,
    may_stay_stopped,
    plain_errors,
)
from daskup.node.spec import NodePlan
from daskup.targets.aws.identity import Identity

if TYPE_CHECKING:
    from daskup.targets.aws import fleet
    from daskup.targets.aws.account import Account


class Leftovers(Sweeper):
    """Its delete ends what Pulumi does not own: other instances with the stack's tag, and failed bakes."""

    _IDENTIFIED_BY = ("cluster", "vpc")

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        from daskup.targets.aws import cleanup

        cleanup.terminate_tagged(_account(_props), _props["cluster"], _props["vpc"])
        cleanup.remove_failed_bakes(_account(_props), _props["cluster"])


class BakedAmi(Sweeper):
    """Image Builder's own delete leaves the AMI and its snapshots behind."""

    _IDENTIFIED_BY = ("ami",)

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        from daskup.targets.aws import cleanup

        said = cleanup.release_ami(_account(_props), _props["ami"], _props["cluster"], _props["keep"])
        print(said, flush=True)


class Fleet(Provider):
    """Owns the running count, which the Auto Scaling groups leave to it."""

    _PLANS = ("head-", "node-")
    _NEEDS_RESTART = (
        "cluster",
        "machines",
        "tls",
        *(plan + part for plan in _PLANS for part in plan_properties.FIXED_WHILE_RUNNING),
    )

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        _fleet(props).start(*self._plans(props), int(props["nodes"]))
        return CreateResult(secrets.token_hex(4), props | {"run": secrets.token_hex(4)})

    @plain_errors
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        # The stored credentials may have expired.
        fleet = _fleet(_olds | {"identity": _news["identity"]})
        state, changed = fleet.state(), changed_keys(_olds, _news, set(_news) - {"run"})
        if may_stay_stopped(state) and not (changed or fleet.desired_nodes()):
            return DiffResult(changes=False)
        lives_on = is_alive(state, _news["head-limits"])
        replaces = changed_keys(_olds, _news, self._NEEDS_RESTART) if lives_on else ["run"]
        changes = bool(replaces or fleet.desired_nodes() != _news["nodes"] or changed)
        return DiffResult(changes=changes, replaces=replaces, delete_before_replace=True)

    @plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        resized = _fleet(_news).change(*self._plans(_news), int(_news["nodes"]))
        new_workers = resized or changed_keys(_olds, _news, (plan + "workers" for plan in self._PLANS))
        return UpdateResult(_news | {"run": secrets.token_hex(4) if new_workers else _olds["run"]})

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        _fleet(_props).stop()

    def _plans(self, props: Properties) -> tuple[NodePlan, NodePlan]:
        head, node = (plan_properties.to_plan(props, prefix) for prefix in self._PLANS)
        return head, node


def _account(props: Properties) -> "Account":
    from daskup.targets.aws.account import Account

    return Account(Identity.model_validate_json(props["identity"]))


def _fleet(props: Properties) -> "fleet.Fleet":
    from daskup.targets.aws import fleet

    return fleet.Fleet(_account(props), props["cluster"])
