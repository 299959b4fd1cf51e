"""The agent, which starts Dask on one node, watches it and keeps the time limits."""
