"""What the targets share that get their nodes from a batch system."""
