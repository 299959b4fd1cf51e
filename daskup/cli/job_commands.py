"""`daskup run`, `jobs`, `attach`, `cancel` and `fetch`."""

import json
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

import click

from daskup.cli import reports
from daskup.cli.signals import interrupt_on
from daskup.client import scripts
from daskup.client.gateway_clusters import cluster_for_now, needs_gateway, running_cluster
from daskup.client.job_bundle import JobBundle
from daskup.client.job_index import find_job, list_jobs
from daskup.client.locate import Place, find_connection
from daskup.client.piped_input import kind_of_input
from daskup.client.session import Session
from daskup.errors import UsageError


def run(
    place: Place,
    script: str,
    args: Sequence[str],
    folder: str | None,
    patterns: Sequence[str],
    detach: bool,
    shared: bool,
) -> int:
    if args and args[0] == "--":
        args = args[1:]
    else:
        late = {each.partition("=")[0] for each in args}
        for option in sorted(late & {"--detach", "--fetch", "--folder", "--shared"}):
            click.echo(f"note: {option} goes to the script. daskup's own options come before it.", err=True)
        # Passing it on would run the script on a cluster that was not meant.
        for option in late & {"--stack", "--outputs"} if not any(place) else ():
            raise UsageError(
                f"{option} comes after the script. Put it before the script to choose the cluster, or put "
                "`--` right after the script to hand it on."
            )
    if detach and patterns:
        raise UsageError("--fetch waits for the script, and --detach does not. Use `daskup fetch` later.")
    bundle, stdin = JobBundle(script, args, folder, patterns), kind_of_input(detach)
    if detach:
        job = scripts.start_detached(find_connection(*place), bundle, shared, stdin)
        click.echo(job.id)
        click.echo(f"Follow it with `daskup attach {job.id}`.", err=True)
        return 0
    # A cancelled CI step ends the script as Ctrl-C does. A lost terminal (SIGHUP) ends only this command.
    interrupt_on(signal.SIGTERM)
    stack = find_connection(*place)
    if needs_gateway(stack):  # Nobody could get back to that cluster's script.
        interrupt_on(signal.SIGHUP)
    with cluster_for_now(stack) as cluster, Session(cluster) as session:
        return _as_shell_status(scripts.run_and_fetch(session, bundle, _pass_through, shared, stdin))


def list_all(place: Place, limit: int, as_json: bool) -> int:
    with Session(running_cluster(find_connection(*place))) as session:
        listed = list_jobs(session, limit)
    click.echo(
        json.dumps(list(map(reports.job_as_data, listed))) if as_json else reports.jobs_as_text(listed)
    )
    return 0


def attach(place: Place, part: str | None) -> int:
    with Session(running_cluster(find_connection(*place))) as session:
        listed = find_job(session, part)
        with suppress(KeyboardInterrupt):
            return _as_shell_status(scripts.attach(session, listed, _pass_through))
    click.echo(f"\nThe job goes on. End it with `daskup cancel {listed.record.id}`.", err=True)
    return _as_shell_status(-signal.SIGINT)


def cancel(place: Place, part: str) -> int:
    if not part:
        raise UsageError("Name the job to cancel. `daskup jobs` lists them.")
    with Session(running_cluster(find_connection(*place))) as session:
        listed = find_job(session, part)
        scripts.cancel(session, listed)
    click.echo(f"Job {listed.record.id} {'is cancelled' if listed.is_active else 'had ended'}.")
    return 0


def fetch(place: Place, part: str, patterns: Sequence[str], into: str | None) -> int:
    with Session(running_cluster(find_connection(*place))) as session:
        listed = find_job(session, part)
        fetched = scripts.fetch(session, listed, patterns, into)
    for path in fetched:
        click.echo(bytes(path))  # Its name need not be UTF-8.
    if listed.is_active:
        click.echo("The job still runs, so these may not be whole.", err=True)
    elif not fetched:
        click.echo("The job wrote no files in its folder.", err=True)
    return 0


def _as_shell_status(returncode: int) -> int:
    return returncode if returncode >= 0 else 128 - returncode


def _pass_through(stream: str, data: bytes) -> None:
    output = getattr(sys, stream).buffer
    output.write(data)
    output.flush()
