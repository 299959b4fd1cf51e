"""The commands for daily work. Each imports its work when it runs, which keeps --help instant."""

from functools import partial
from typing import Any

import click

from daskup.cli.options import Command, json_option, outputs_option, stack_option

_repeatable = partial(click.option, multiple=True)


@click.command(cls=Command, context_settings={"allow_interspersed_args": False})
@stack_option
@outputs_option
@click.option("--folder", metavar="DIR", help="Send this folder too, for script and tasks to work in.")
@click.option(
    "--fetch",
    "patterns",
    metavar="PATH",
    multiple=True,
    help="After a success, copy this file or folder here.",
)
@click.option("--detach", "-d", is_flag=True, help="Print the job's id, and return at once.")
@click.option("--shared", is_flag=True, help="Use the standing workers, to share data with notebooks.")
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module's name, as with `python -m`.")
@click.option("--name", metavar="NAME", help="A name that serves wherever the job's id does.")
@_repeatable("--with", "packages", metavar="REQUIREMENT", help="A package, a wheel or a project's folder.")
@_repeatable("--requirements", metavar="FILE", help="The packages in this file.")
@_repeatable("--env", metavar="NAME=VALUE", help="A variable for this job alone.")
@_repeatable("--env-file", metavar="FILE", help="The variables in this .env file.")
@_repeatable("--secret", "secrets", metavar="NAME", help="A variable of yours, masked in the job's output.")
@click.option("--timeout", metavar="TIME", help="End it once it has run this long, such as 2h.")
@click.option("--max-cost", metavar="USD", help="End it once its time has cost this much.")
@click.option("--retries", metavar="COUNT", help="After a failure, start it again up to this often.")
@click.option("--workers", metavar="COUNT", help="First wait for this many workers, and keep them.")
@click.option("--up", is_flag=True, help="First start the stack, if it is new or has stopped.")
@click.option("--stop-after", is_flag=True, help="Have the cluster stop once this and all other work ends.")
@click.argument("script")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def run(
    stack: str | None,
    outputs: str | None,
    folder: str | None,
    patterns: tuple[str, ...],
    detach: bool,
    is_module: bool,
    script: str,
    args: tuple[str, ...],
    **options: Any,
) -> int:
    """Run a Python script on the cluster's head.

    Its input, output and exit status are the script's, and everything after SCRIPT goes to it. There, a plain
    distributed.Client() reaches a scheduler and workers of its own. The cluster keeps the job's limits, so
    they hold with this machine off. A job that reaches one exits with 124.
    """
    from daskup.cli import job_commands

    options |= {"module": script if is_module else None}
    return job_commands.run(
        (stack, outputs), None if is_module else script, args, folder, patterns, detach, options
    )


@click.command(cls=Command)
@stack_option
@outputs_option
@json_option
@click.option("--limit", "-n", type=click.IntRange(1), metavar="COUNT", default=20, help="Default: 20.")
def jobs(stack: str | None, outputs: str | None, as_json: bool, limit: int) -> int:
    """List the newest scripts, and all that run."""
    from daskup.cli import job_commands

    return job_commands.list_all((stack, outputs), limit, as_json)


@click.command(cls=Command)
@stack_option
@outputs_option
@click.argument("job", required=False)
def attach(stack: str | None, outputs: str | None, job: str | None) -> int:
    """Show a script's output, and follow it to its end.

    JOB is a name, or any part of an id that no other has. The default is the newest. The exit status is the
    script's. Ctrl-C leaves it running.
    """
    from daskup.cli import job_commands

    return job_commands.attach((stack, outputs), job)


@click.command(cls=Command)
@stack_option
@outputs_option
@click.argument("job")
def cancel(stack: str | None, outputs: str | None, job: str) -> int:
    """Interrupt a script, and kill it if it lingers.

    On a terminal it asks first if the job is someone else's.
    """
    from daskup.cli import job_commands

    return job_commands.cancel((stack, outputs), job)


@click.command(cls=Command)
@stack_option
@outputs_option
@click.option("--into", metavar="DIR", help="Default: this folder, or with no PATH one named after the job.")
@click.argument("job")
@click.argument("patterns", metavar="[PATH]...", nargs=-1)
def fetch(
    stack: str | None, outputs: str | None, into: str | None, job: str, patterns: tuple[str, ...]
) -> int:
    """Copy a script's files here.

    Each PATH is a file, a folder or a pattern in the script's folder. With none, all that it wrote there.
    A fetched folder holds only that job's files. Files of yours that are in the way are set aside.
    """
    from daskup.cli import job_commands

    return job_commands.fetch((stack, outputs), job, patterns, into)


@click.command("exec", cls=Command, context_settings={"allow_interspersed_args": False})
@stack_option
@outputs_option
@click.option("--node", metavar="NAME", default="head", help="A node's name, or `all`. Default: head.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def execute(stack: str | None, outputs: str | None, node: str, command: tuple[str, ...]) -> int:
    """Run a command on the cluster's nodes.

    It gets no input and no shell. The exit status is the command's, or on several nodes the highest.
    """
    from daskup.cli import exec_command

    return exec_command.execute((stack, outputs), command, node)


@click.command("list", cls=Command)
@json_option
def list_stacks(as_json: bool) -> int:
    """List all my stacks, with their state and hourly price."""
    from daskup.cli import list_command

    return list_command.list_all(as_json)


COMMANDS = [run, jobs, attach, cancel, fetch, execute, list_stacks]
