"""The local target's providers."""

import secrets
from pathlib import Path

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.infra import plan_properties
from daskup.infra.providers.base import (
    Properties,
    Provider,
    changed_keys,
    is_alive,
    may_stay_stopped,
    plain_errors,
)
from daskup.node.folder import NodeFolder
from daskup.targets.local import claim, head


class Claim(Provider):
    """It precedes every process and its delete ends them all, so an interrupted start loses none."""

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        folder = claim.claim_folder(props["label"])
        return CreateResult(folder.name, props | {"folder": str(folder), "ports": claim.claim_ports(folder)})

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        folder = Path(_olds["folder"])
        if not folder.is_dir():
            return DiffResult(changes=True, replaces=["folder"], delete_before_replace=True)
        if may_stay_stopped(head.head_state(NodeFolder(folder))):
            return DiffResult(changes=False)
        return DiffResult(changes=claim.ports_were_lost(folder, list(map(int, _olds["ports"]))))

    @plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_olds | {"ports": claim.claim_ports(Path(_olds["folder"]))})

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        claim.release(Path(_props["folder"]))


class Head(Provider):
    """A replacement restarts everything. An update keeps the scheduler, and its clients."""

    _NEEDS_RESTART = ("folder", "python", "software", "tls", *plan_properties.FIXED_WHILE_RUNNING)

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        head.start_head(_folder(props), props["python"], plan_properties.to_plan(props), props["tls"])
        return CreateResult(secrets.token_hex(4), props | {"run": secrets.token_hex(4)})

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        state = head.head_state(_folder(_olds))
        if may_stay_stopped(state) and not changed_keys(_olds, _news, set(_news) - {"run"}):
            return DiffResult(changes=False)
        lives_on = is_alive(state, _news["limits"])
        replaces = changed_keys(_olds, _news, self._NEEDS_RESTART) if lives_on else ["run"]
        changes = bool(replaces or changed_keys(_olds, _news, plan_properties.TAKEN_UP_WHILE_RUNNING))
        return DiffResult(changes=changes, replaces=replaces, delete_before_replace=True)

    @plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        head.change_head(_folder(_news), plan_properties.to_plan(_news))
        run = secrets.token_hex(4) if changed_keys(_olds, _news, ["workers"]) else _olds["run"]
        return UpdateResult(_news | {"run": run})

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        head.stop_head(_folder(_props))


def _folder(props: Properties) -> NodeFolder:
    return NodeFolder(Path(props["folder"]))
