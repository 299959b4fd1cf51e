"""The Pulumi program, and `DaskCluster` for programs of your own."""

from daskup.infra.cluster import DaskCluster
from daskup.infra.config import stack_config
from daskup.infra.program import main

__all__ = ["DaskCluster", "main", "stack_config"]
