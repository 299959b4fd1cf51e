"""Runs on the head."""

from distributed import Client

with Client() as client:
    print(len(client.nthreads()))
