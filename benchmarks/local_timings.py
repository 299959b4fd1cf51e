"""Times the commands on the local target, in a project and a state of its own.

usage: python benchmarks/local_timings.py [ROUNDS]
"""

import sys
from pathlib import Path

import psutil
from timing import DASKUP, Stopwatch, report

from daskup.node.folder import NodeFolder


def measure_once(watch: Stopwatch, root: Path) -> None:
    watch.run("daskup --help", *DASKUP, "--help")
    watch.run(None, *DASKUP, "init", ".")
    try:
        watch.run("daskup up --yes, new stack", *DASKUP, "up", "--yes")
        watch.run("daskup smoke, first", *DASKUP, "smoke", "--stack", "dev")
        watch.run("daskup smoke, second", *DASKUP, "smoke", "--stack", "dev")
        (plan,) = root.glob("home/clusters/*/plan.json")
        state = NodeFolder(plan.parent).read_state()
        assert state
        watch.figures["agent, resident MB"].append(psutil.Process(state.pid).memory_info().rss / 1e6)
        watch.run("daskup down --yes", *DASKUP, "down", "--yes")
        watch.run("pulumi up --yes, with its preview", "pulumi", "up", "--yes", "--stack", "dev")
    finally:
        watch.run(None, *DASKUP, "down", "--yes")


if __name__ == "__main__":
    report(measure_once, int(sys.argv[1]) if sys.argv[1:] else 5)
