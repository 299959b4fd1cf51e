"""Uses the cluster of another stack.

pulumi config set cluster ORGANIZATION/PROJECT/STACK
"""

from typing import Any

import pulumi

import daskup


def count_workers(connection: dict[str, Any]) -> int | None:
    if pulumi.runtime.is_dry_run():
        return None
    result = daskup.run("count_workers.py", outputs=connection, echo=False)
    if result.returncode:
        raise pulumi.RunError(result.stderr)
    return int(result.stdout)


cluster = pulumi.StackReference(pulumi.Config().require("cluster"))
# It holds the client's key, so it and all that is made from it stay secret.
connection = cluster.require_output("connection")

pulumi.export("schedulerAddress", cluster.require_output("schedulerAddress"))
pulumi.export("connection", connection)
pulumi.export("workers", pulumi.Output.unsecret(connection.apply(count_workers)))
