"""The place for what runs on any Kubernetes. The local target needs none of it."""
