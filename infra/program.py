"""The whole program of a daskup project."""

import pulumi

from daskup.infra.cluster import DaskCluster
from daskup.infra.config import stack_config


def main() -> None:
    cluster = DaskCluster("cluster", stack_config())
    for name, value in cluster.outputs.items():
        pulumi.export(name, value)
