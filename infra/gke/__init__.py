"""The gke target's resources."""
