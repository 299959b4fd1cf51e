"""The AWS target's resources."""
