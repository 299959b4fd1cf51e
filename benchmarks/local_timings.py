"""Times the commands on the local target, in a project and a state of its own.

usage: python benchmarks/local_timings.py [ROUNDS]
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil
from timing import DASKUP, Stopwatch, report

from daskup.node.folder import NodeFolder
from daskup.node.processes import node_processes

HERE = Path(__file__).parent


def measure_cells_and_fetch(watch: Stopwatch, root: Path) -> None:
    seconds = watch.run(None, sys.executable, "-m", "IPython", "--no-banner", str(HERE / "cells.ipy")).split()
    watch.figures["%%daskup, first cell, s"].append(float(seconds[-2]))
    watch.figures["%%daskup, trivial cell, s"].append(float(seconds[-1]))

    (root / "code").mkdir()
    (root / "code/job.py").write_text("import os; open('big', 'wb').write(os.urandom(10**8))")
    watch.run(None, *DASKUP, "run", "--folder=code", "code/job.py")
    (job,) = json.loads(watch.run(None, *DASKUP, "jobs", "--json", "--limit=1"))
    (folder,) = root.glob("home/clusters/*/plan.json")
    (scheduler,) = (
        each for each in node_processes(folder.parent) if "dask_scheduler" in " ".join(each.cmdline())
    )
    sizes = [scheduler.memory_info().rss]
    with ThreadPoolExecutor() as background:
        fetch = background.submit(watch.run, "daskup fetch, 100 MB", *DASKUP, "fetch", job["id"])
        while not wait([fetch], 0.005).done:
            sizes.append(scheduler.memory_info().rss)
    fetch.result()
    watch.figures["the scheduler's growth meanwhile, MB"].append((max(sizes) - sizes[0]) / 1e6)


def measure_once(watch: Stopwatch, root: Path) -> None:
    watch.run("daskup --help", *DASKUP, "--help")
    watch.run(None, *DASKUP, "init", ".")
    try:
        watch.run("daskup up --yes, new stack", *DASKUP, "up", "--yes")
        watch.run("daskup smoke, first", *DASKUP, "smoke", "--stack", "dev")
        watch.run("daskup smoke, second", *DASKUP, "smoke", "--stack", "dev")
        watch.run("daskup status", *DASKUP, "status", "--stack", "dev")
        measure_cells_and_fetch(watch, root)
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
