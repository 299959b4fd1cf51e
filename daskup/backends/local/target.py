"""Describes the local target."""

from daskup.backends.target import Target

TARGET = Target(
    backend="daskup.backends.local.backend:LocalBackend",
    start_minutes=3,
    boot_seconds=10,
    shares_machines=True,
    is_this_machine=True,
)
