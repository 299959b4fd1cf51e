"""`daskup status`, `logs`, `dashboard`, `hub` and `stop`."""

import json
import signal
import sys
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress

import click

from daskup.backends.kubernetes.hub_tunnels import HubTunnels
from daskup.cli import reports
from daskup.cli.signals import interrupt_on
from daskup.cli.spinner import spinner
from daskup.client.dashboard import dashboard_secret, dashboard_tunnel, open_privately
from daskup.client.gateway_clusters import running_cluster
from daskup.client.job_index import find_job
from daskup.client.locate import Place, find_connection
from daskup.client.running_jobs import ask_for_running_jobs
from daskup.client.scaling import scale_cluster
from daskup.client.session import Session, UnreachableError
from daskup.client.status import read_status
from daskup.client.stopping import stop_cluster
from daskup.errors import ClusterError, UsageError
from daskup.node.dashboard.links import with_token
from daskup.node.spec import node_of
from daskup.node.state import RunningJob, name_jobs
from daskup.record import Connection

_LOOPBACK = "http://127.0.0.1"
_WATCH_SECONDS = 5
_QUIET_POLL_SECONDS = 2


def status(connection: Connection, as_json: bool) -> int:
    with spinner("Asking the cluster"):
        found = read_status(connection)
    click.echo(json.dumps(reports.status_as_data(found)) if as_json else reports.status_as_text(found))
    return 0 if found.is_good else 1


def stop(place: Place) -> int:
    connection = find_connection(*place)
    if sys.stdin.isatty() and sys.stdout.isatty() and (jobs := _running_jobs(connection)):
        click.confirm(f"That interrupts {name_jobs(jobs)}. Stop the cluster?", abort=True)
    with spinner("Stopping the cluster"):
        said = stop_cluster(connection)
    click.echo(said)
    return 0


def scale(place: Place, workers: int) -> int:
    connection = running_cluster(find_connection(*place))
    click.echo(scale_cluster(connection, workers, lambda line: click.echo(line, err=True)))
    return 0


def _running_jobs(connection: Connection) -> list[RunningJob]:
    """A scheduler that does not answer must not hold up a stop."""
    with Session(connection, timeout=5) as session:
        state = session.backend.head_state()
        if state and (state.ending or state.jobs is not None):
            return [] if state.ending else state.jobs or []
        with suppress(ClusterError):
            return ask_for_running_jobs(session)
    return []


def logs(place: Place, node: str, backlog: int, follow: bool) -> int:
    with Session(running_cluster(find_connection(*place))) as session:
        target = session.backend
        with spinner("Finding the logs"):
            source = target.logs()
            nodes = source.nodes()
        node = node_of(node) if node_of(node) in nodes else node  # As `status` names a worker.
        fitting = [node] if node in nodes else [each for each in nodes if node in each]
        if len(fitting) == 1:
            node = fitting[0]
        elif node != "head":
            raise UsageError(
                f"{node!r} does not name one node with logs. These do: {', '.join(nodes) or 'none'}."
            )
        elif not follow:
            session.require_running()
            raise ClusterError("The head has written no logs yet. See `daskup status`, or add --follow.")
        if others := [each for each in nodes if each != node]:
            click.echo(f"Other nodes: {', '.join(others)}", err=True)
        pause = target.poll_seconds
        while True:
            state = target.head_state() if follow else None
            for line in (lines := source.new_lines(node, backlog)):
                click.echo(line)
            if not follow or (state and state.ending):
                return 0
            pause = target.poll_seconds if lines else min(_QUIET_POLL_SECONDS, 1.5 * pause)
            time.sleep(pause)


def dashboard(place: Place, part: str | None, shared: bool, open_browser: bool) -> int:
    if part and shared:
        raise UsageError("Name a job or give --shared, not both.")
    interrupt_on(signal.SIGTERM)
    with Session(running_cluster(find_connection(*place))) as session:
        with spinner("Reaching the cluster"):
            secret = dashboard_secret(session)
        job, port = (None, None) if shared else _dashboard_of_job(session, part)
        address = session.backend.direct_dashboard()
        if job:
            click.echo(f"This is job {job}'s. For the standing workers', add --shared.", err=True)
            # A job's dashboard listens on the head's loopback.
            address = f"{_LOOPBACK}:{port}" if address and address.startswith(_LOOPBACK) else None
        if address:
            _show(with_token(f"{address}/status", secret), open_browser, open_privately)
            return 0
        with dashboard_tunnel(session, **{"job": job} if job else {}) as near, suppress(KeyboardInterrupt):
            _show(with_token(f"{_LOOPBACK}:{near}/status", secret), open_browser, open_privately)
            click.echo(f"The tunnel stays open until Ctrl-C{', or the job ends' if job else ''}.", err=True)
            while True:
                time.sleep(_WATCH_SECONDS)
                with suppress(UnreachableError):  # It mends a broken way, and ends with the cluster.
                    if job not in (None, *session.call("status")["scripts"]):
                        break
    return 0


def _dashboard_of_job(session: Session, part: str | None) -> tuple[str | None, int | None]:
    """The job, and the port on the head. Both are None where the standing workers' is meant."""
    ports: dict[str, int] = session.call("usage").get("job_dashboards", {})
    if not part:
        return list(ports.items())[-1] if ports else (None, None)
    listed = find_job(session, part)
    if listed.record.id in ports:
        return listed.record.id, ports[listed.record.id]
    if listed.state != "running":
        raise UsageError(f"Job {listed.record.id} is {listed.state}, and only a running one has a dashboard.")
    return None, None


def hub(place: Place, open_browser: bool) -> int:
    connection = find_connection(*place)
    if connection.hub is None:
        raise UsageError(f"Stack {connection.stack} has no hub. Set daskup:jupyterhub.enabled to true.")
    if connection.hub.public_url:
        _show(connection.hub.public_url, open_browser)
        return 0
    interrupt_on(signal.SIGTERM)
    with suppress(KeyboardInterrupt), HubTunnels(connection).to_hub() as address:
        _show(address, open_browser)
        click.echo("The tunnel stays open until Ctrl-C.", err=True)
        while True:
            signal.pause()
    return 0


def _show(address: str, open_browser: bool, opener: Callable[[str], object] = webbrowser.open) -> None:
    click.echo(address)
    if open_browser and sys.stdout.isatty():
        opener(address)
