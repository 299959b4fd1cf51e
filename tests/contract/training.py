"""XGBoost trains across two nodes with no set-up: in a job, and from a laptop through `connect`."""

import shutil
import sys

from tests.testbeds import downloads
from tests.testbeds.commands import ROOT
from tests.testbeds.docker import image
from tests.testbeds.docker.tools import IMAGE_ARCHIVE

TAG = "localhost/dask:training"
LAPTOP = """
import sys, dask.array as da, daskup, numpy as np, xgboost.dask
from distributed import wait

with daskup.connect(sys.argv[1]) as client:
    workers = list(client.nthreads())
    wait(parts := [client.submit(np.full, (100, 1), n, workers=[each]) for n, each in enumerate(workers)])
    x = da.concatenate([da.from_delayed(each, (100, 1), int) for each in parts])
    matrix = xgboost.dask.DaskDMatrix(client, x, 10 * x[:, 0])
    booster = xgboost.dask.train(client, {"eta": 1, "lambda": 0}, matrix, 1)["booster"]
    print(len(matrix.worker_map), *booster.inplace_predict(np.array([[0], [1]])).round())
"""


def write_image(folder):
    downloads.require(downloads.TRAINING)
    return image.extend(IMAGE_ARCHIVE, folder / "image.tar", TAG, packages=downloads.TRAINING)


def check(stack, **settings):
    """The settings must give the nodes XGBoost, and one worker each."""
    stack.configure(**settings, workers=2)
    stack.up()
    assert stack.smoke()["checks"]["xgboost"]["detail"].endswith("trained on 2 workers (cpu)")

    shutil.copy(ROOT / "examples/boosted_trees.py", stack.folder)
    said = stack.daskup("run", "--fetch=trees.ubj", "boosted_trees.py", "--rows=20000", "--rounds=30")
    alone, across = (float(line.split()[-2].rstrip("%")) for line in said.stdout.splitlines())
    assert across > 85
    assert abs(across - alone) < 1.5
    assert "got rank 1" in said.stderr
    assert (stack.folder / "trees.ubj").stat().st_size

    at_home = stack.execute(sys.executable, "-c", LAPTOP, "dev", env={"PYTHONPATH": downloads.TRAINING})
    assert at_home.stdout.splitlines()[-1] == "2 0.0 10.0"
    stack.daskup("down", "--yes", "--discard-results")
