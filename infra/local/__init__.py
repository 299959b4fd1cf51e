"""The local target's resources."""
