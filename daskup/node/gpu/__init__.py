"""GPU tuning: memory, partition sizes, graph fusion and warming up."""
