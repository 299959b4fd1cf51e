"""The kubernetes target's resources. The gke target builds on `workload`."""
