"""cuML and XGBoost on a real GPU."""

import os
import shutil
import signal
import subprocess
import sys
import time
from importlib.util import find_spec

import psutil
import pytest

import daskup
from daskup.smoke.checks import run_smoke
from tests.gpu.clusters import started
from tests.testbeds import notebooks
from tests.testbeds.commands import ROOT, eventually

# Without it NCCL refuses two workers on the one card.
SHARING = {"env": {"NCCL_MULTI_RANK_GPU_ENABLE": "1"}}
# Each estimator as its library's guide uses it, with a plain `Client()`.
ESTIMATORS = """
import cupy, dask.dataframe as dd, joblib, numpy as np, pandas as pd, xgboost.dask
from cuml.dask.cluster import KMeans
from cuml.dask.datasets import make_blobs, make_regression
from cuml.dask.ensemble import RandomForestClassifier
from cuml.dask.linear_model import LinearRegression
from distributed import Client

client = Client()
parts, models = len(client.nthreads()), []

def keep(model, x, rows):
    answers = cupy.asarray(model.predict(x).compute()).ravel()
    models.append((model.get_combined_model().as_sklearn(), rows, answers.get()))
    return answers

x, y = make_blobs(20_000, 8, centers=3, n_parts=parts, cluster_std=0.1, random_state=0)
print(len(cupy.unique(keep(KMeans(n_clusters=3).fit(x), x, x.compute().get()))) == 3)
x, y = make_regression(20_000, 8, n_parts=parts, random_state=0)
answers = keep(LinearRegression().fit(x, y), x, x.compute().get())
print(bool(cupy.allclose(answers, y.compute().ravel(), atol=0.1)))

table = pd.DataFrame(np.random.default_rng(0).random((20_000, 2), "float32"), columns=["a", "b"])
table.assign(label=(table.a > 0.5).astype("int32")).to_parquet("rows.parquet", index=False)
frame = dd.read_parquet("rows.parquet").repartition(npartitions=parts).persist()
x, y = frame[["a", "b"]], frame.label
answers = keep(RandomForestClassifier(n_estimators=10).fit(x, y), x, table.to_numpy())
print((answers.get() == y.compute().to_numpy()).mean() > 0.99)
joblib.dump(models, "models.joblib")

if parts == 1:  # XGBoost refuses two workers on one card.
    options = {"device": "cuda", "objective": "binary:logistic"}
    trained = xgboost.dask.train(client, options, xgboost.dask.DaskQuantileDMatrix(client, x, y), 10)
    print(((xgboost.dask.predict(client, trained, x) > 0.5) == (y == 1)).mean().compute() > 0.99)
"""
# The guides hand data over in these ways too. Each line names a way, and says whether its answer is right.
INPUTS = """
import cudf, cupy, dask, dask.array as da, dask.dataframe as dd, dask_cudf, xgboost.dask
from cuml.dask.common.utils import persist_across_workers
from cuml.dask.ensemble import RandomForestClassifier
from cuml.dask.linear_model import LinearRegression
from distributed import Client

client = Client()
workers = list(client.has_what())
rows = cupy.random.default_rng(0).random((20_000, 2), "float32")
truth = 3 * rows[:, 0] - rows[:, 1]

def report(way, answer, expected):
    print(way, float(abs(cupy.asarray(answer.compute()).ravel() - expected).mean()) < 0.05)

def spread(values):
    return dask_cudf.from_cudf(values, npartitions=2 * len(workers))

x = spread(cudf.DataFrame(rows))
report("from_cudf", LinearRegression().fit(x, spread(cudf.Series(truth))).predict(x), truth)
labels = (truth > 1).astype("int32")
x, y = persist_across_workers(client, [x, spread(cudf.Series(labels))], workers=workers)
report("persist_across_workers", RandomForestClassifier(n_estimators=10).fit(x, y).predict(x), labels)

if len(workers) == 1:
    with dask.config.set({"array.backend": "cupy"}):
        x, y = da.from_array(rows, chunks=(5000, -1)), da.from_array(truth, chunks=5000)
        report("estimator", xgboost.dask.DaskXGBRegressor(device="cuda").fit(x, y).predict(x), truth)
        x, y = dd.from_dask_array(x), dd.from_dask_array(y)
        print("from_dask_array", isinstance(x, dask_cudf.DataFrame) and isinstance(y, dask_cudf.Series))
        matrix = xgboost.dask.DaskDMatrix(client, x, y)
        trained = xgboost.dask.train(client, {"device": "cuda"}, matrix, 50)
        report("matrix", xgboost.dask.predict(client, trained, matrix), truth)
"""
# Another process keeps the GPU busy, as another job would. It prints how far each model is from the truth.
LINES = """
import subprocess, sys, cupy
from cuml.dask.datasets import make_regression
from cuml.dask.linear_model import LinearRegression
from distributed import Client

client = Client()
subprocess.Popen([sys.executable, "-c", "import cupy\\nwhile True: float(cupy.ones(10**8).sum())"])
x, y, slopes = client.persist(make_regression(20_000, 8, n_parts=2, coef=True, random_state=0))
for _ in range(10):
    print(float(abs(cupy.asarray(LinearRegression().fit(x, y).coef_).ravel() - slopes.compute()).max()))
"""
# Only the first attempt trains for long. It leaves a file for each worker's process.
TABLE = """
import os, pathlib, sys, dask.dataframe as dd, numpy as np, pandas as pd
from distributed import Client, wait

def part(seed):
    return pd.DataFrame(np.random.default_rng(seed).random((10**6, 8), "float32"), columns=list("abcdefgy"))

client, marks = Client(), pathlib.Path(sys.argv[1])
trees = 2 if os.listdir(marks) else 10**5
client.wait_for_workers(1)
parts = [client.submit(part, n, workers=[each]) for n, each in enumerate(client.nthreads())]
wait(frame := dd.from_delayed(parts, meta=part(0)[:0]).to_backend("cudf").persist())
x, y = frame.drop(columns="y"), frame.y

def begin():
    for pid in client.run(os.getpid).values():
        (marks / str(pid)).touch()
"""
ENDLESS_FITS = {
    "cuML": """
from cuml.dask.ensemble import RandomForestRegressor
forest = RandomForestRegressor(n_estimators=trees, max_depth=8)
begin()
forest.fit(x, y)
print("trained")
""",
    "XGBoost": """
import xgboost.dask
matrix = xgboost.dask.DaskQuantileDMatrix(client, x, y)
begin()
xgboost.dask.train(client, {"device": "cuda"}, matrix, trees)
print("trained")
""",
}
AT_HOME = """
import sys, joblib
sys.modules.update(dict.fromkeys(["cudf", "cuml", "cupy", "treelite"]))
for model, rows, answers in joblib.load("models.joblib"):
    print(abs(model.predict(rows).ravel() - answers).max() < 0.01)
"""


@pytest.fixture(autouse=True)
def libraries():
    if not all(map(find_spec, ("cuml", "raft_dask", "xgboost"))):
        pytest.skip("needs the ml extra")


@pytest.mark.parametrize("workers", [1, 2])
def test_estimators_train_with_no_set_up_and_a_model_comes_home(make_cluster, real_gpu, tmp_path, workers):
    cluster = started(make_cluster, real_gpu, workers, warmUp=False, **SHARING)
    (folder := tmp_path / "job").mkdir()
    (folder / "job.py").write_text(ESTIMATORS)
    job = daskup.submit(folder / "job.py", folder=folder, outputs=cluster.outputs)
    result = job.wait()
    assert result.stdout.split() == ["True"] * (3 + (workers == 1)), result.stderr
    assert "newer Treelite" not in result.stderr
    job.fetch("models.joblib", into=tmp_path)
    assert subprocess.check_output([sys.executable, "-c", AT_HOME], cwd=tmp_path, text=True) == "True\n" * 3
    checks = {each.name: each for each in run_smoke(cluster.connection, 180).checks}
    assert (checks["cuml"].status, checks["xgboost"].status == "pass") == ("pass", workers == 1), checks


@pytest.mark.parametrize("workers", [1, 2])
def test_each_way_to_hand_data_over_gives_the_right_model(make_cluster, real_gpu, tmp_path, workers):
    cluster = started(make_cluster, real_gpu, workers, warmUp=False, **SHARING)
    (tmp_path / "job.py").write_text(INPUTS)
    result = daskup.run(tmp_path / "job.py", outputs=cluster.outputs)
    ways = ["from_cudf", "persist_across_workers"] + ["estimator", "from_dask_array", "matrix"] * (
        workers == 1
    )
    assert result.stdout.splitlines() == [f"{way} True" for way in ways], result.stderr


def test_linear_regression_is_right_on_a_busy_gpu(make_cluster, real_gpu, tmp_path):
    cluster = started(make_cluster, real_gpu, 2, warmUp=False, **SHARING)
    (tmp_path / "job.py").write_text(LINES)
    result = daskup.run(tmp_path / "job.py", outputs=cluster.outputs)
    assert list(map(float, result.stdout.split())) == pytest.approx([0] * 10, abs=0.1), result.stderr


def test_the_examples_run_every_way(make_cluster, real_gpu, tmp_path):
    cluster = started(make_cluster, real_gpu, warmUp=False)
    (folder := tmp_path / "job").mkdir()

    def run(name):
        script = shutil.copy(ROOT / "examples" / name, folder)
        result = daskup.run(script, ["--rows=50000"], folder=folder, outputs=cluster.outputs)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    accuracies = [float(line.split()[-1]) for line in run("random_forest.py")[1:]]
    assert accuracies == pytest.approx([accuracies[0]] * 4, abs=0.02)
    assert ["on cuda" in line for line in run("boosted_trees.py")] == [True, True]


def test_the_forest_notebook_runs_every_way_from_a_kernel_with_no_gpu(project, real_gpu_env):
    project.configure(gpu="required", workers=1, env={"PIP_NO_INDEX": "1"})
    project.up(env=real_gpu_env)
    blind = project.env | {
        "CUDA_VISIBLE_DEVICES": "",
        "PULUMI_STACK": "organization/analytics/dev",
        "FOREST_ROWS": "50000",
    }
    shown = notebooks.execute_example("random_forest.ipynb", ROOT / "examples/notebooks", blind)
    print(*(each["text/plain"] for each in shown), sep="\n")
    assert [each for each in shown if "image/png" in each]
    accuracies = [float(line.split()[-1]) for line in shown[-1]["text/plain"].splitlines()[-4:]]
    assert accuracies == pytest.approx([accuracies[0]] * 4, abs=0.02)
    assert "Dask-cuML" in shown[-1]["text/plain"]


@pytest.mark.parametrize(("library", "workers"), [("cuML", 2), ("XGBoost", 1)])
def test_a_fit_ends_with_a_cancel_or_a_lost_worker(make_cluster, real_gpu, tmp_path, library, workers):
    cluster = started(make_cluster, real_gpu, workers, warmUp=False, **SHARING)
    (tmp_path / "job.py").write_text(TABLE + ENDLESS_FITS[library])

    def fitting(**options):
        """Returns the job and its workers' processes, once they all have trained for a while."""
        (marks := tmp_path / str(len(options))).mkdir()
        job = daskup.submit(tmp_path / "job.py", [marks], outputs=cluster.outputs, **options)
        eventually(lambda: len(list(marks.iterdir())) == workers, 120)

        def is_busy():
            running = cluster.call("usage")["job_workers"].get(job.id, [])
            return sum(each["tasks"] for each in running) == workers

        eventually(is_busy)
        time.sleep(3)
        assert (job.state, is_busy()) == ("running", True)
        return job, [int(each.name) for each in marks.iterdir()]

    job, pids = fitting()
    began = time.monotonic()
    job.cancel()
    eventually(lambda: not any(map(psutil.pid_exists, pids)), 20)
    print(f"The workers were gone {time.monotonic() - began:.1f} s after the cancel.")

    job, pids = fitting(retries=1)
    began = time.monotonic()
    os.kill(pids[-1], signal.SIGKILL)
    result = job.wait(timeout=120, echo=False)
    print(f"The job had failed, and trained again, {time.monotonic() - began:.0f} s after the loss.")
    assert (result.returncode, result.stdout) == (0, "trained\n"), result.stderr
    assert f"was lost during {library}'s fit" in result.stderr
