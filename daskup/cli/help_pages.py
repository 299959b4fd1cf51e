"""Groups the commands by task in `--help`, and ends each command's help with an example."""

import click

# By task, each command with its example.
TASKS = {
    "Start and stop a cluster": {
        "init": "daskup init ~/my-cluster",
        "up": "daskup up --yes",
        "smoke": "daskup smoke --junit smoke.xml",
        "scale": "daskup scale 4",
        "stop": "daskup stop --stack dev",
        "down": "daskup down --discard-results",
    },
    "Run jobs": {
        "run": "daskup run --folder . --with scikit-learn --fetch out etl.py --day 3",
        "jobs": "daskup jobs --limit 5",
        "attach": "daskup attach nightly",
        "fetch": "daskup fetch nightly out --into results",
        "cancel": "daskup cancel nightly",
    },
    "Look at a cluster": {
        "list": "daskup list --json",
        "status": "daskup status --stack dev",
        "logs": "daskup logs --follow",
        "dashboard": "daskup dashboard nightly",
        "hub": "daskup hub --no-browser",
        "exec": "daskup exec --node all -- nvidia-smi",
    },
    "Look after a stack": {
        "pulumi": "daskup pulumi -- config set --secret --path daskup:env.TOKEN",
        "schema": "daskup schema > daskup.schema.json",
        "drift": "daskup drift --stack prod",
        "move-state": "daskup move-state s3://team-state",
        "rotate-keys": "daskup rotate-keys --wait",
        "unlock": "daskup unlock --stack dev",
        "self-check": "daskup self-check --settings Pulumi.dev.yaml --report report.json",
    },
}
EXAMPLES = {name: example for commands in TASKS.values() for name, example in commands.items()}
# What other tools call them. Click's own guess goes by spelling, and offers `status` for `start`.
_OTHER_NAMES = {"start": "up", "deploy": "up", "destroy": "down", "submit": "run --detach"}


class GroupByTask(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if (ours := _OTHER_NAMES.get(args[0])) and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. Use `daskup {ours}`.")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, EXAMPLES))
        for task, names in TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), summary_of(self.commands[name])) for name in names])


def summary_of(command: click.Command) -> str:
    return command.get_short_help_str(limit=200)
