"""`daskup run`, `jobs`, `attach`, `cancel` and `fetch`."""

import json
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

import click

from daskup.cli import reports
from daskup.cli.signals import interrupt_on
from daskup.cli.spinner import spinner
from daskup.client import scripts
from daskup.client.gateway_clusters import needs_gateway, running_cluster
from daskup.client.job import status_of
from daskup.client.job_bundle import JobBundle
from daskup.client.job_index import Listed, find_job, list_jobs
from daskup.client.job_options import JobOptions, owner
from daskup.client.job_variables import parse_assignments
from daskup.client.locate import Place, find_connection
from daskup.client.piped_input import kind_of_input
from daskup.client.receipt import RECEIPT
from daskup.client.session import Session
from daskup.client.submitting import run_and_fetch, stack_for, start_detached
from daskup.errors import UsageError

# A script is unlikely to have these options itself.
_OWN_OPTIONS = {"--detach", "--fetch", "--folder", "--shared", "--up", "--stop-after", "--max-cost", "--with"}


def run(
    place: Place,
    script: str | None,
    args: Sequence[str],
    folder: str | None,
    patterns: Sequence[str],
    detach: bool,
    given: dict[str, Any],
) -> int:
    """`given` holds the other options, by the names of `JobOptions`."""
    if args and args[0] == "--":
        args = args[1:]
    else:
        late = {each.partition("=")[0] for each in args}
        for option in sorted(late & _OWN_OPTIONS):
            click.echo(f"note: {option} goes to the script. daskup's own options come before it.", err=True)
        # Passing it on would run the script on a cluster that was not meant.
        for option in late & {"--stack", "--outputs"} if not any(place) else ():
            raise UsageError(
                f"{option} comes after the script. Put it before the script to choose the cluster, or put "
                "`--` right after the script to hand it on."
            )
    if detach and patterns:
        raise UsageError("--fetch waits for the script, and --detach does not. Use `daskup fetch` later.")
    options = cast("JobOptions", given | {"env": parse_assignments(given["env"])})
    bundle, stdin = JobBundle(script, args, folder, patterns, options), kind_of_input(detach)
    # A cancelled CI step ends the script as Ctrl-C does. A lost terminal (SIGHUP) does so only for a start.
    at_hangup = signal.getsignal(signal.SIGHUP)
    interrupt_on(signal.SIGTERM, signal.SIGHUP)
    with stack_for(bundle, *place, is_detached=detach) as stack:
        if detach:
            _, job = start_detached(stack, bundle, stdin)
            click.echo(job)
            click.echo(f"Follow it with `daskup attach {job}`.", err=True)
            return 0
        if not needs_gateway(stack):  # Nobody could get back to a script on Gateway's cluster.
            signal.signal(signal.SIGHUP, at_hangup)
        ended = run_and_fetch(stack, bundle, _PassThrough(), stdin)
    return as_shell_status(status_of(ended.id, ended.returncode))


def list_all(place: Place, limit: int, as_json: bool) -> int:
    with Session(running_cluster(find_connection(*place))) as session, spinner("Listing the jobs"):
        listed = list_jobs(session, limit)
    click.echo(
        json.dumps(list(map(reports.job_as_data, listed))) if as_json else reports.jobs_as_text(listed)
    )
    return 0


def attach(place: Place, part: str | None) -> int:
    with Session(running_cluster(find_connection(*place))) as session:
        listed = _find_job(session, part)
        with suppress(KeyboardInterrupt):
            return as_shell_status(scripts.attach(session, listed, _PassThrough()))
    click.echo(f"\nThe job goes on. End it with `daskup cancel {listed.record.id}`.", err=True)
    return as_shell_status(-signal.SIGINT)


def cancel(place: Place, part: str) -> int:
    if not part:
        raise UsageError("Name the job to cancel. `daskup jobs` lists them.")
    with Session(running_cluster(find_connection(*place))) as session:
        listed = _find_job(session, part)
        other = listed.is_active and listed.record.owner not in (None, owner())
        if other and sys.stdin.isatty() and sys.stderr.isatty():
            question = f"Job {listed.record.id} ({listed.title}) is {listed.record.owner}'s. Cancel it?"
            click.confirm(question, abort=True, err=True)
        with spinner("Waiting for the job to end"):
            scripts.cancel(session, listed)
    click.echo(f"Job {listed.record.id} {'is cancelled' if listed.is_active else 'had ended'}.")
    return 0


def fetch(place: Place, part: str, patterns: Sequence[str], into: str | None) -> int:
    with Session(running_cluster(find_connection(*place))) as session:
        listed = _find_job(session, part)
        fetched = scripts.fetch(session, listed, patterns, into)
    for path in fetched:
        click.echo(bytes(path))  # Its name need not be UTF-8.
    if listed.is_active:
        click.echo("The job still runs, so these may not be whole.", err=True)
    elif not fetched:
        click.echo("The job wrote no files in its folder.", err=True)
    return 0


def _find_job(session: Session, part: str | None) -> Listed:
    with spinner("Finding the job"):
        return find_job(session, part)


def as_shell_status(returncode: int) -> int:
    return returncode if returncode >= 0 else 128 - returncode


class _PassThrough:
    def __init__(self) -> None:
        self._is_in_line = False

    def __call__(self, stream: str, data: bytes) -> None:
        if stream == RECEIPT:
            stream, data = "stderr", b"\n" + data if self._is_in_line and data else data
        if stream == "stderr" or sys.stdout.isatty():
            self._is_in_line = not data.endswith(b"\n")
        output = getattr(sys, stream).buffer
        output.write(data)
        output.flush()
