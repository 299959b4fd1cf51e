"""`daskup status`, `logs`, `dashboard` and `stop`."""

import json
import signal
import sys
import time
import webbrowser
from contextlib import suppress
from urllib.parse import urlsplit

import click

from daskup.cli import reports
from daskup.client.locate import Place, find_connection
from daskup.client.session import Session
from daskup.client.status import read_status
from daskup.client.stopping import stop_cluster
from daskup.errors import ClusterError, UsageError
from daskup.targets.ports import accepts

_WATCH_SECONDS = 5


def status(place: Place, as_json: bool) -> int:
    found = read_status(find_connection(*place))
    click.echo(json.dumps(reports.status_as_data(found)) if as_json else reports.status_as_text(found))
    return 0 if found.is_good else 1


def stop(place: Place) -> int:
    click.echo(stop_cluster(find_connection(*place)))
    return 0


def logs(place: Place, node: str, backlog: int, follow: bool) -> int:
    with Session(find_connection(*place)) as session:
        target = session.target
        source = target.logs()
        nodes = source.nodes()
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
        while True:
            state = target.head_state() if follow else None
            for line in source.new_lines(node, backlog):
                click.echo(line)
            if not follow or (state and state.ending):
                return 0
            time.sleep(max(0.25, target.poll_seconds))


def dashboard(place: Place, open_browser: bool) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Session(find_connection(*place)) as session, suppress(KeyboardInterrupt):
        session.require_running()
        while True:
            with session.target.open_dashboard() as address:
                host, port = str(urlsplit(address).hostname), urlsplit(address).port or 80
                if not accepts(host, port, timeout=5):
                    raise ClusterError(f"The dashboard at {address} does not answer. See `daskup status`.")
                click.echo(f"{address}/status")
                if open_browser and sys.stdout.isatty():
                    open_browser = False
                    webbrowser.open(f"{address}/status")
                if not session.target.needs_tunnels or host != "127.0.0.1":
                    return 0
                click.echo("The tunnel stays open until Ctrl-C.", err=True)
                while accepts(host, port, timeout=5):
                    time.sleep(_WATCH_SECONDS)
                    session.require_running()
            click.echo("The tunnel closed. Opening it again.", err=True)
    return 0
