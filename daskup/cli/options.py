"""What the declarations of all commands share."""

import sys
from typing import Any

import click

from daskup.cli.help_pages import EXAMPLES
from daskup.errors import DaskupError


class Command(click.Command):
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

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            formatter.write(f"{' ' * formatter.current_indent}{EXAMPLES[str(self.name)]}\n")


stack_option = click.option(
    "--stack",
    "-s",
    metavar="NAME",
    help="Default: the selected stack, or the only one. NAME:CLUSTER picks one of several clusters.",
)
whole_stack_option = click.option(
    "--stack", "-s", metavar="NAME", help="Default: the selected stack, or the only one."
)
outputs_option = click.option(
    "--outputs",
    metavar="FILE",
    help="In place of a stack: the file from `daskup pulumi -- stack output --json --show-secrets`.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
