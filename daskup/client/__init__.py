"""Finding a cluster, connecting to it and running scripts on it."""
