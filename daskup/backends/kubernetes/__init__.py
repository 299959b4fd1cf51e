"""Clusters on any Kubernetes, GKE included."""
