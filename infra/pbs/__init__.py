"""The pbs target's resources."""
