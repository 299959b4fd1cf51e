"""What runs on every node: the agent, and the scheduler's preload.

It ships as a zip under another package name, so its imports are relative. It may use the standard
library, Dask and Dask's own dependencies.
"""
