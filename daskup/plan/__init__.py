"""The node plan: a pure function of the settings, and the only place that knows Dask's flags."""

from daskup.plan.config import NOTEBOOK_STARTUP, client_config, notebook_config, resident_config
from daskup.plan.gateway import GatewayPlan, plan_gateway
from daskup.plan.launcher import launcher_options
from daskup.plan.node import plan_node
from daskup.plan.placement import Endpoints, Placement

__all__ = [
    "NOTEBOOK_STARTUP",
    "Endpoints",
    "GatewayPlan",
    "Placement",
    "client_config",
    "launcher_options",
    "notebook_config",
    "plan_gateway",
    "plan_node",
    "resident_config",
]
