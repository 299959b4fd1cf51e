"""Proves a cluster from its connection record alone, on a machine that needs no GPU."""
