"""The providers of every target."""

import functools
import secrets

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.infra import certificates
from daskup.infra.providers.base import (
    Properties,
    Provider,
    changed_keys,
    plain_errors,
)
from daskup.infra.readiness import wait_until_proven
from daskup.record import Connection
from daskup.settings.values import UNKNOWN
from daskup.targets import target_of


class Token(Provider):
    """A random id that stays until `destroy`."""

    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(5), props)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        return DiffResult(changes=False)


class Certificates(Provider):
    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(4), props | {"files": certificates.issue()})

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        return DiffResult(changes=certificates.needs_renewal(_olds["files"]))

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_news | {"files": certificates.issue()})


class Ready(Provider):
    """Owns nothing, so a failed wait loses track of nothing."""

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        self._wait(props, is_start=True)
        return CreateResult(secrets.token_hex(4), props)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        if changed_keys(_olds, _news, ["run"]) or _news["connection"] == UNKNOWN:
            return DiffResult(changes=True)
        state = target_of(Connection.from_output(_news["connection"], "The stack")).head_state()
        return DiffResult(changes=bool(state and state.short and not state.ending))

    @plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        # What follows a slash in `run` counts the resizes of one start.
        self._wait(_news, is_start=_olds["run"].partition("/")[0] != _news["run"].partition("/")[0])
        return UpdateResult(_news)

    def _wait(self, props: Properties, is_start: bool) -> None:
        connection = Connection.from_output(props["connection"], "The stack")
        wait_until_proven(connection, props["timeout"], functools.partial(print, flush=True), is_start)
