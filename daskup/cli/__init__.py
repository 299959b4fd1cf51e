"""The `daskup` command. Each command imports its work when it runs, which keeps --help instant."""

import sys
from pathlib import Path
from typing import Any

import click

from daskup.errors import DaskupError


class _Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            status = super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly.
        except (DaskupError, OSError) as error:
            click.echo(f"{click.style('error:', fg='red', bold=True)} {error}", err=True)
            status = error.exit_status if isinstance(error, DaskupError) else 1
        except KeyboardInterrupt:
            status = 130
        sys.exit(status)


_stack = click.option("--stack", "-s", metavar="NAME", help="Default: the selected stack, or the only one.")
_outputs = click.option(
    "--outputs",
    metavar="FILE",
    help="In place of a stack: the file from `pulumi stack output --json --show-secrets`.",
)
_yes = click.option("--yes", "-y", is_flag=True, help="Go ahead with no preview and no question.")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="daskup")
def main() -> None:
    """GPU Dask clusters from `pulumi up`.

    Exit status: 0 good, 1 a check or the cluster failed, 2 bad usage or settings.
    """


@main.command(cls=_Command)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--target", default="local", show_default=True, help="Where the cluster runs.")
def init(folder: Path, target: str) -> None:
    """Write a small Pulumi project that runs as it is."""
    from daskup.cli.init_command import write_project

    write_project(folder, target)


@main.command(cls=_Command)
@_stack
@_yes
@click.option(
    "--refresh", is_flag=True, help="First look at what is really there, to repair what was changed."
)
def up(stack: str | None, yes: bool, refresh: bool) -> int:
    """Start the cluster, or bring it in line with its settings."""
    from daskup.cli import deploy_commands

    return deploy_commands.up(stack, yes, refresh)


@main.command(cls=_Command)
@_stack
@_yes
def down(stack: str | None, yes: bool) -> int:
    """Destroy the cluster, its keys and its logs."""
    from daskup.cli import deploy_commands

    return deploy_commands.down(stack, yes)


@main.command(cls=_Command)
@_stack
@_outputs
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of the table.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 86400),
    metavar="SECONDS",
    default=300,
    help="For the jobs. Default: 300.",
)
def smoke(stack: str | None, outputs: str | None, as_json: bool, junit: Path | None, timeout: int) -> int:
    """Prove the cluster with jobs whose answers are known."""
    from daskup.cli.smoke_command import smoke_test

    return smoke_test(stack, outputs, as_json, junit, timeout)


@main.command(cls=_Command, context_settings={"allow_interspersed_args": False})
@_stack
@_outputs
@click.argument("script")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def run(stack: str | None, outputs: str | None, script: str, args: tuple[str, ...]) -> int:
    """Run a Python script on the cluster's head.

    Its output and exit status are the script's, and everything after SCRIPT goes to it. There, a plain
    distributed.Client() reaches the cluster.
    """
    from daskup.cli.run_command import run_script

    return run_script(stack, outputs, script, args)
