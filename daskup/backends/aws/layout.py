"""The names of a cluster's things in AWS, all made from its own name. A stored format."""

from dataclasses import dataclass

CLUSTER_TAG = "daskup:cluster"
RECIPE_TAG = "daskup:recipe"
SCHEDULER_PORT, DASHBOARD_PORT, UCX_PORT = 8786, 8787, 8788

# In the plans: the head's address, which depends on its zone.
HEAD_IP = "head_ip"
# On the subnets of the zones that a start falls back on.
FALLBACK_TAG = "daskup:fallback"

# In the bucket. ami/node/run-node.sh names some of the same keys.
BOOT_PREFIX = "boot/"
AGENT_KEY = "boot/agent.zip"
HOST_KEY = "boot/host.zip"
RUN_KEY = "boot/run"
NODES_PREFIX = "nodes/"
JOBS_PREFIX = f"{NODES_PREFIX}jobs/"


def run_prefix(run: int) -> str:
    """Holds what the nodes of that start report, in a folder for each."""
    return f"{NODES_PREFIX}{run}/"


def stop_key(run: int) -> str:
    """Holds the reason for which that start's head is asked to stop."""
    return f"boot/stop/{run}"


def plan_key(role: str) -> str:
    return f"boot/{role}.json"


@dataclass(frozen=True)
class Names:
    cluster: str

    @property
    def bucket(self) -> str:
        return self.cluster

    @property
    def parameters(self) -> str:
        return f"/daskup/{self.cluster}"

    @property
    def head_group(self) -> str:
        return f"{self.cluster}-head"

    @property
    def node_group(self) -> str:
        return f"{self.cluster}-nodes"

    @property
    def on_demand_group(self) -> str:
        """It exists with `spot: prefer`."""
        return f"{self.cluster}-on-demand-nodes"

    def builder(self, recipe: str) -> str:
        return f"{self.cluster}-{recipe}"
