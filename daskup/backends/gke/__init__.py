"""The gke target. Its pods are those of the kubernetes target."""
