"""The ssh target's resources."""
