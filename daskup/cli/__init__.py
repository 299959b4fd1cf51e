"""The `daskup` command. Each command imports its work when it runs, which keeps --help instant."""

from pathlib import Path

import click

from daskup.backends.registry import DEFAULT_TARGET, TARGETS
from daskup.cli import job_declarations
from daskup.cli.help_pages import GroupByTask
from daskup.cli.options import Command, json_option, outputs_option, stack_option

_no_browser = click.option("--no-browser", is_flag=True, help="Only print the address.")
_refresh = click.option("--refresh", is_flag=True, help="First look at what was changed or deleted by hand.")
_wait = click.option("--wait", is_flag=True, help="If the change would end running jobs, wait for them.")
_force = click.option("--force", is_flag=True, help="If the change would end running jobs, end them.")
_yes = click.option("--yes", "-y", is_flag=True, help="Go ahead with no preview and no question.")


def _complete_target(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    return [each for each in TARGETS if each.startswith(begun)]


@click.group(
    cls=GroupByTask,
    commands=job_declarations.COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="daskup")
def main() -> None:
    """GPU Dask clusters from `pulumi up`.

    Exit status: 0 good, 1 a check or the cluster failed, 2 bad usage or settings.
    """


@main.command(cls=Command)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--target",
    default=DEFAULT_TARGET,
    show_default=True,
    shell_complete=_complete_target,
    help=f"Where the cluster runs: {', '.join(TARGETS)}.",
)
def init(folder: Path, target: str) -> None:
    """Write a small Pulumi project that runs as it is."""
    from daskup.cli.init_command import write_project

    write_project(folder, target)


@main.command(cls=Command)
def schema() -> None:
    """Print the JSON Schema by which editors check a stack file.

    `init` saves it in the project. Save it again after upgrading daskup.
    """
    from daskup.cli.stack_schema import schema_text

    click.echo(schema_text(), nl=False)


@main.command(cls=Command)
@stack_option
@_yes
@_refresh
@click.option(
    "--policy-pack",
    "policy_packs",
    metavar="DIR",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Hold the stack to this Pulumi policy pack.",
)
@_wait
@_force
def up(
    stack: str | None, yes: bool, refresh: bool, policy_packs: tuple[Path, ...], wait: bool, force: bool
) -> int:
    """Start the cluster, or bring it in line with its settings.

    It refuses a change that would end a running job, unless you give --wait or --force.
    """
    from daskup.cli import deploy_commands

    return deploy_commands.up(stack, yes, refresh, policy_packs, wait, force)


@main.command(cls=Command)
@stack_option
@_yes
@_refresh
@click.option("--discard-results", is_flag=True, help="Also delete the results that were never fetched.")
def down(stack: str | None, yes: bool, refresh: bool, discard_results: bool) -> int:
    """Destroy the cluster, its keys and its logs.

    Results that were never fetched are kept, and it says where.
    """
    from daskup.cli import deploy_commands

    return deploy_commands.down(stack, yes, refresh, discard_results)


@main.command("rotate-keys", cls=Command)
@stack_option
@_yes
@_wait
@_force
def rotate_keys(stack: str | None, yes: bool, wait: bool, force: bool) -> int:
    """Give the stack new keys, so that the old ones open nothing.

    It is an `up` that restarts a running cluster, and leaves a stopped one stopped. Results are kept.
    """
    from daskup.cli import rotate_command

    return rotate_command.rotate_keys(stack, yes, wait, force)


@main.command(cls=Command)
@stack_option
@click.option("--yes", "-y", is_flag=True, help="Do not ask whether every other run has ended.")
def unlock(stack: str | None, yes: bool) -> int:
    """Recover from an `up` or a `down` that was killed.

    It lifts Pulumi's lock, and takes what was being made into the state.
    """
    from daskup.cli import unlock_command

    return unlock_command.unlock(stack, yes)


@main.command(cls=Command)
@stack_option
@outputs_option
@json_option
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 86400),
    metavar="SECONDS",
    default=300,
    help="For the jobs. Default: 300.",
)
@click.option("--gateway", is_flag=True, help="Check a new cluster from Gateway, not the standing one.")
def smoke(
    stack: str | None, outputs: str | None, as_json: bool, junit: Path | None, timeout: int, gateway: bool
) -> int:
    """Prove the cluster with jobs whose answers are known.

    With Gateway and no standing cluster, it makes one and shuts it down again.
    """
    from daskup.cli.smoke_command import smoke_test

    return smoke_test(stack, outputs, as_json, junit, timeout, gateway)


@main.command("self-check", cls=Command)
@click.option(
    "--target", shell_complete=_complete_target, help="Check this target, with its default settings."
)
@click.option(
    "--settings",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take the target and the settings from this stack file. Its own stack is left alone.",
)
@click.option("--workers", type=click.IntRange(1), metavar="COUNT", help="Default: the target's own.")
@click.option(
    "--report",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    default="self-check.json",
    show_default=True,
)
@click.option("--yes", "-y", is_flag=True, help="Accept the cost with no question.")
@click.option("--clean-up", is_flag=True, help="Only destroy what a killed self-check left.")
def self_check(
    target: str | None, settings: Path | None, workers: int | None, report: Path, yes: bool, clean_up: bool
) -> int:
    """Take a throw-away stack through its whole life, and write a report.

    The steps are up, smoke, a job, an idle stop, a fetch, a second up, down, and a search for what is left.
    It names the likely cost, and asks first.
    """
    from daskup.cli.self_check import command

    return command.clean_up() if clean_up else command.self_check(target, settings, workers, report, yes)


@main.command(cls=Command)
@stack_option
@outputs_option
@json_option
def status(stack: str | None, outputs: str | None, as_json: bool) -> int:
    """Show the state, workers, scripts, time left and cost."""
    from concurrent.futures import ThreadPoolExecutor

    from daskup.client.locate import connection_in, find_outputs

    with ThreadPoolExecutor() as background:  # Pulumi takes longer to answer than the rest does to load.
        found = background.submit(find_outputs, stack, outputs)
        from daskup.cli import cluster_commands

    return cluster_commands.status(connection_in(*found.result()), as_json)


@main.command(cls=Command)
@stack_option
@outputs_option
@click.option("--follow", "-f", is_flag=True, help="Go on until Ctrl-C, or until the cluster stops.")
@click.option("--lines", "-n", type=click.IntRange(0), metavar="COUNT", default=200, help="Default: 200.")
@click.argument("node", default="head")
def logs(stack: str | None, outputs: str | None, follow: bool, lines: int, node: str) -> int:
    """Show the end of a node's logs; by default the head's."""
    from daskup.cli import cluster_commands

    return cluster_commands.logs((stack, outputs), node, lines, follow)


@main.command(cls=Command)
@stack_option
@outputs_option
@_no_browser
@click.option("--shared", is_flag=True, help="That of the standing workers, even while a job runs.")
@click.argument("job", required=False)
def dashboard(stack: str | None, outputs: str | None, no_browser: bool, shared: bool, job: str | None) -> int:
    """Open Dask's dashboard, through a tunnel if it needs one.

    Each running JOB has its own. The default is the newest one's, or with none the standing workers'.
    """
    from daskup.cli import cluster_commands

    return cluster_commands.dashboard((stack, outputs), job, shared, not no_browser)


@main.command(cls=Command)
@stack_option
@outputs_option
@_no_browser
def hub(stack: str | None, outputs: str | None, no_browser: bool) -> int:
    """Open JupyterHub, through a tunnel unless it is public."""
    from daskup.cli import cluster_commands

    return cluster_commands.hub((stack, outputs), not no_browser)


@main.command(cls=Command)
@stack_option
@outputs_option
def stop(stack: str | None, outputs: str | None) -> int:
    """Free the GPUs now. The next `up` starts it again."""
    from daskup.cli import cluster_commands

    return cluster_commands.stop((stack, outputs))


@main.command(cls=Command)
@stack_option
@outputs_option
@click.argument("workers", metavar="N", type=click.IntRange(1))
def scale(stack: str | None, outputs: str | None, workers: int) -> int:
    """Resize the running cluster to N workers, up to maxWorkers.

    Workers that leave hand over their data first. A cluster that scales by itself keeps at least N until it
    stops. Ctrl-C ends only the wait.
    """
    from daskup.cli import cluster_commands

    return cluster_commands.scale((stack, outputs), workers)


@main.command(cls=Command)
@stack_option
def drift(stack: str | None) -> int:
    """Fail if what is deployed differs from the settings.

    It changes nothing. A cluster that has stopped is no drift, unless it failed.
    """
    from daskup.cli import deploy_commands

    return deploy_commands.drift(stack)


@main.command("move-state", cls=Command)
@stack_option
@click.option(
    "--secrets-provider",
    metavar="PROVIDER",
    help="A KMS key's URL. Default: Pulumi Cloud's own, or elsewhere your PULUMI_CONFIG_PASSPHRASE.",
)
@click.argument("url")
def move_state(stack: str | None, secrets_provider: str | None, url: str) -> int:
    """Move a stack from private state to a shared backend.

    URL is like s3://BUCKET, gs://BUCKET or https://api.pulumi.com. The cluster goes on running.
    """
    from daskup.cli import state_commands

    return state_commands.move_state(stack, url, secrets_provider)


@main.command(cls=Command, context_settings={"allow_interspersed_args": False})
@stack_option
@click.argument("args", nargs=-1, required=True, type=click.UNPROCESSED)
def pulumi(stack: str | None, args: tuple[str, ...]) -> int:
    """Run Pulumi on the stack, with its backend and passphrase.

    The terminal and the exit status are Pulumi's.
    """
    from daskup.cli.pulumi_command import run_in_stack

    return run_in_stack(stack, args)
