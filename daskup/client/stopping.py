"""Stops a cluster, with whatever access the caller has."""

import getpass
from contextlib import suppress
from dataclasses import asdict

from daskup.client.gateway_clusters import shut_down_own
from daskup.client.session import Session, describe_ending
from daskup.errors import ClusterError
from daskup.node.state import Ending
from daskup.record import Connection


def stop_cluster(connection: Connection) -> str:
    """Returns what to tell the user, once every process has ended."""
    if connection.gateway or connection.hub:
        return _stop_on_team(connection)
    return _stop_standing(connection)


def _stop_on_team(connection: Connection) -> str:
    lines = _stop_standing(connection).splitlines()[:-1] if connection.address else []
    if connection.gateway:
        lines.append(
            f"Gateway's clusters that daskup's commands had started: {shut_down_own(connection)} ended."
        )
    lines.append("People's own clusters and notebooks go on; `daskup status` lists them.")
    return "\n".join([*lines, f"Still billing until `destroy`: {connection.locator['standingCosts']}."])


def _stop_standing(connection: Connection) -> str:
    ending = Ending("requested", f"{_user()} ran `daskup stop`")
    with Session(connection, timeout=10) as session:
        before = session.target.head_state()
        try:
            session.target.stop(ending)
        except ClusterError as refusal:
            try:
                session.call("stop", ending=asdict(ending))
            except ClusterError:
                raise refusal from None
            raise ClusterError(
                f"The scheduler was told to stop, but that cannot be confirmed from here. {refusal}"
            ) from None
        said = describe_ending(before) if before and before.ending else "The cluster is stopped."
        return f"{said}\n{session.target.describe_remains()}"


def _user() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return "someone"
