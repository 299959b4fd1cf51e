"""Holds more on a worker than its allocator may, and reads it all back."""

from distributed import Client


def overfill():
    import cudf
    import numpy as np

    rows = 2**25  # 256 MiB
    columns = [cudf.Series(np.full(rows, number)) for number in range(12)]
    return [int(column.sum()) // rows for column in columns]


with Client() as client:
    print(client.submit(overfill).result())
