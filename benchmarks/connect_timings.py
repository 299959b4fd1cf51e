"""Times a first result by `daskup.connect` and by a new LocalCluster, each with two CPU workers.

usage: python benchmarks/connect_timings.py [ROUNDS]
"""

import sys
from pathlib import Path

from timing import DASKUP, Stopwatch, report

_PROGRAM = """
import time, daskup, distributed
began = time.monotonic()
with {} as client:
    assert client.submit(sum, [1, 2]).result() == 3
    print(time.monotonic() - began)
"""
_CLIENTS = {
    "connect, by outputs file": "daskup.connect(outputs='out.json')",
    "connect, by stack name": "daskup.connect('dev')",
    "LocalCluster": "distributed.Client(n_workers=2)",
}


def measure_once(watch: Stopwatch, root: Path) -> None:
    watch.run(None, *DASKUP, "init", ".")
    (root / "Pulumi.dev.yaml").write_text("config: {'daskup:gpu': none}")
    try:
        watch.run(None, *DASKUP, "up", "--yes")
        outputs = watch.run(None, "pulumi", "stack", "output", "--json", "--show-secrets", "--stack", "dev")
        (root / "out.json").write_bytes(outputs)
        for label, client in _CLIENTS.items():
            watch.figures[f"{label}, s"].append(
                float(watch.run(None, sys.executable, "-c", _PROGRAM.format(client)))
            )
    finally:
        watch.run(None, *DASKUP, "down", "--yes")


if __name__ == "__main__":
    report(measure_once, int(sys.argv[1]) if sys.argv[1:] else 5)
