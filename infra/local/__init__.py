"""The local target's resources."""

from daskup.infra.local.blueprint import LocalBlueprint

__all__ = ["LocalBlueprint"]
