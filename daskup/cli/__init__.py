"""The `daskup` command. Each command imports its work when it runs, which keeps --help instant."""

from pathlib import Path

import click

from daskup.backends.registry import DEFAULT_TARGET, TARGETS
from daskup.cli import cluster_declarations, job_declarations
from daskup.cli.help_pages import GroupByTask
from daskup.cli.options import Command, whole_stack_option

_refresh = click.option("--refresh", is_flag=True, help="First look at what was changed or deleted by hand.")
_wait = click.option("--wait", is_flag=True, help="If the change would end running jobs, wait for them.")
_force = click.option("--force", is_flag=True, help="If the change would end running jobs, end them.")
_yes = click.option("--yes", "-y", is_flag=True, help="Go ahead with no preview and no question.")


def _complete_target(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    return [each for each in TARGETS if each.startswith(begun)]


@click.group(
    cls=GroupByTask,
    commands=[*cluster_declarations.COMMANDS, *job_declarations.COMMANDS],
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
    """Write a small Pulumi project that runs as it is.
    \f
    The project's `.venv` is a link to the environment that daskup runs in, so it works at once and offline.
    Pulumi needs pip, so where that environment has none, as under uv, `.venv` is a small one that sees its
    packages.

    In a fresh clone Pulumi builds `.venv` from `requirements.txt`. That names daskup by its git commit if it
    came from a git server, and otherwise by a wheel in `vendor/`, which you should commit too.
    """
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
@whole_stack_option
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
    \f
    It uses your own Pulumi CLI. If you have none it installs one in `~/.daskup/pulumi`, from Pulumi's
    installer or else from conda-forge, which needs `micromamba`, `mamba` or `conda`.

    - `--wait` keeps the stack locked, and also waits for jobs that are submitted meanwhile.
    - A change that ends jobs is also refused while the target does not answer, and waits for results that are
      being copied.
    - `--yes` skips the preview, so a policy pack stops it at the first refused resource, and those before it
      stay.
    - It never edits the stack file. Plain `pulumi` adds an `encryptionsalt`, which locks out every other
      passphrase, so commit that only if everyone shares yours.
    - Some versions of Pulumi, such as 3.125, drop the outputs at a failed `up`. daskup's commands then read
      the state.
    """
    from daskup.cli import deploy_commands

    return deploy_commands.up(stack, yes, refresh, policy_packs, wait, force)


@main.command(cls=Command)
@whole_stack_option
@_yes
@_refresh
@click.option("--discard-results", is_flag=True, help="Also delete the results that were never fetched.")
def down(stack: str | None, yes: bool, refresh: bool, discard_results: bool) -> int:
    """Destroy the cluster, its keys and its logs.

    Results that were never fetched are kept, and it says where.
    \f
    A job is unfetched if it wrote a file that no fetch took after its end. So is one whose output nobody read
    to the end, unless it was cancelled or a fetch took some of its files. If the store cannot be read, all
    jobs stay. Release 0.1.0 kept no record of fetches, so its jobs count as unfetched until you fetch them
    again.

    The stack is gone afterwards, so take kept results with `cp`, `aws s3 cp` or the like. Each job's folder
    has `stdout`, `stderr` and `files/`. In a bucket or a volume, links and empty folders are only listed in
    `results.json`, and a file whose name a bucket cannot hold is `.daskup-fetch-HASH`, with the SHA-256 of
    that name.
    """
    from daskup.cli import deploy_commands

    return deploy_commands.down(stack, yes, refresh, discard_results)


@main.command("rotate-keys", cls=Command)
@whole_stack_option
@_yes
@_wait
@_force
def rotate_keys(stack: str | None, yes: bool, wait: bool, force: bool) -> int:
    """Give the stack new keys, so that the old ones open nothing.

    It is an `up` that restarts a running cluster, and leaves a stopped one stopped. Results are kept.
    \f
    As an `up`, it also applies edited settings. If it fails or is interrupted the old keys may still work, so
    run it again. It does not renew the values in `env`, a kubeconfig that you gave the stack, or the keys of
    running clusters from Gateway or `daskup.ec2_cluster`.

    With a hub it renews all passwords, and ends all sessions, API tokens and notebooks. It also renews the
    hub's own secrets, unless `values` sets them. Homes and people's Gateway clusters stay.
    """
    from daskup.cli import rotate_command

    return rotate_command.rotate_keys(stack, yes, wait, force)


@main.command(cls=Command)
@whole_stack_option
@click.option("--yes", "-y", is_flag=True, help="Do not ask whether every other run has ended.")
def unlock(stack: str | None, yes: bool) -> int:
    """Recover from an `up` or a `down` that was killed.

    It lifts Pulumi's lock, and takes what was being made into the state.
    \f
    Until then `up` and `down` refuse to go on where they would lose track of something. `pulumi cancel` only
    lifts the lock, which is enough on `local`, `ssh`, `slurm` and `pbs`.

    - Resources of your own program are named and left to you.
    - A bake on AWS goes on by itself. Let it end, and run `down`; the next `up` uses its AMI. An `up` without
      that bakes again, and leaves the first AMI for you to remove.
    - A GKE cluster or a Helm release that was cut off may be half set up. Run `down`, and then `up`.
    """
    from daskup.cli import unlock_command

    return unlock_command.unlock(stack, yes)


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
    \f
    The search looks for the stack's name, tags and labels. It also runs before `down`, to show that it finds
    things. The exit status is 0 only if every step passed. After a failed step, Ctrl-C or SIGTERM it destroys
    the stack and still writes the report.

    - The stack has a `maxLifetime` of at most an hour. Its AMI, its bucket and its results are removed.
    - It leaves out what would clash with your own stack: Gateway, the hub, `devicePlugin`, the load balancer
      and any config in `Pulumi.yaml`. On `gke` it is a new cluster, so it also leaves out `volumes` and
      `envFrom`, and refuses `imagePullSecrets`.
    - The secrets in `--settings` need that stack's login or passphrase.
    - The report has each step's result and seconds, smoke's checks, what was made and what is left, and under
      `notSearched` what you have no right to list. It has no setting's value. A failed step quotes its
      output, with secrets and `env` values of six characters or more masked.
    - The state is in `~/.daskup/self-checks`, so `--clean-up` works only on that machine. After a CI runner
      has gone, search for the `daskup-self-check-ID` in its log, and delete what is left by hand.
    """
    from daskup.cli.self_check import command

    return command.clean_up() if clean_up else command.self_check(target, settings, workers, report, yes)


@main.command(cls=Command)
@whole_stack_option
def drift(stack: str | None) -> int:
    """Fail if what is deployed differs from the settings.

    It changes nothing. A cluster that has stopped is no drift, unless it failed.
    """
    from daskup.cli import deploy_commands

    return deploy_commands.drift(stack)


@main.command("move-state", cls=Command)
@whole_stack_option
@click.option(
    "--secrets-provider",
    metavar="PROVIDER",
    help="A KMS key's URL. Default: Pulumi Cloud's own, or elsewhere your PULUMI_CONFIG_PASSPHRASE.",
)
@click.argument("url")
def move_state(stack: str | None, secrets_provider: str | None, url: str) -> int:
    """Move a stack from private state to a shared backend.

    URL is like s3://BUCKET, gs://BUCKET or https://api.pulumi.com. The cluster goes on running.
    \f
    It copies the state, encrypts that and the stack file's secrets anew, and compares the outputs. Only then
    does it set the private state aside, in `~/.daskup/retired`. It names the backend in `Pulumi.yaml` once
    the project has no other private stack. A `file:///PATH` on a shared disk works too. On Pulumi Cloud the
    stack goes to your default organization, which everyone sets with `pulumi org set-default`.
    """
    from daskup.cli import state_commands

    return state_commands.move_state(stack, url, secrets_provider)


@main.command(cls=Command, context_settings={"allow_interspersed_args": False})
@whole_stack_option
@click.argument("args", nargs=-1, required=True, type=click.UNPROCESSED)
def pulumi(stack: str | None, args: tuple[str, ...]) -> int:
    """Run Pulumi on the stack, with its backend and passphrase.

    The terminal and the exit status are Pulumi's.
    \f
    - It works before the first `up`, and creates the stack for commands that read the stack file.
    - Give `--stack` before the `--`. The stack that you have selected in Pulumi stays selected.
    - The stack file gets an `encryptionsalt` with its first secret. Only that passphrase opens the secret, so
      [move the stack](teams.md#shared-state) out of private state before colleagues use the file.
    - `stack rename`, `stack change-secrets-provider` and `config cp` are refused for a stack with a random
      passphrase, as daskup could no longer open its secrets.
    """
    from daskup.cli.pulumi_command import run_in_stack

    return run_in_stack(stack, args)
