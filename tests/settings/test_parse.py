import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from daskup.settings.model import Settings
from daskup.settings.parse import parse_settings
from daskup.settings.values import NEVER
from daskup.settings.worker_options import WorkerOptions
from tests.testbeds.nodes import valid_settings

UCX = {"transport": "ucx", "allowUnauthenticatedUcx": True}
OPTIONS = "daskup:workerOptions."


def options(**values):
    return {"workerOptions": values}


@pytest.mark.parametrize(
    ("raw", "path", "words"),
    [
        ({"wrokers": 2}, "daskup:wrokers", "did you mean daskup:workers?"),
        (options(rmmPolSize=0.5), OPTIONS + "rmmPolSize", "did you mean daskup:workerOptions.rmmPoolSize?"),
        ({"rmm_pool_size": 0.5}, "daskup:rmm_pool_size", "rmmPoolSize indented under daskup:workerOptions"),
        ({"workerOptions.rmmAsync": "true"}, "daskup:workerOptions.rmmAsync", "rmmAsync indented under"),
        (options(idleTimeout="5m"), OPTIONS + "idleTimeout", "write daskup:idleTimeout directly under"),
        (options(n_workers=4), OPTIONS + "n_workers", "use daskup:workers"),
        (options(**{"enable-jit-unspill": True}), OPTIONS + "enable-jit-unspill", "dropped"),
        (options(host="10.0.0.1", interface="ib0"), OPTIONS + "host", "interface picks the network"),
        ({"zzz": 1}, "daskup:zzz", "the settings here are target, workers"),
        ({"daskup": {"workers": 2}}, "daskup:daskup", "`daskup:workers: 2`"),
        ({"idleTimeout": "1h", "idle_timeout": "2h"}, "daskup:idleTimeout", "given twice"),
        ({"target": "azure", "image": "x"}, "daskup:target", "local, aws, gke, kubernetes, slurm"),
        ({"workers": "-1"}, "daskup:workers", "negative"),
        ({"workers": "2.5"}, "daskup:workers", "whole number"),
        ({"workers": True}, "daskup:workers", "whole number"),
        ({"gpu": "yes"}, "daskup:gpu", "required, none, auto"),
        ({"gpu": "auto", "target": "aws"}, "daskup:gpu", "local target only"),
        ({"idleTimeout": "soon"}, "daskup:idleTimeout", "30m"),
        ({"startTimeout": "never"}, "daskup:startTimeout", "cannot be never"),
        ({"verify": "maybe"}, "daskup:verify", "true or false"),
        ({"image": "rapids"}, "daskup:image", "does not apply to target local"),
        ({"slurm": {"host": "login"}}, "daskup:slurm", "set daskup:target to slurm"),
        ({"workerOptions": "fast"}, "daskup:workerOptions", "is not a map"),
        (options(rmmPoolSize=14), OPTIONS + "rmmPoolSize", "has no unit"),
        (options(nthreads=0), OPTIONS + "nthreads", "from 1 to"),
        (options(interface=7), OPTIONS + "interface", "in quotes"),
        (options(localDirectory="tmp"), OPTIONS + "localDirectory", "absolute"),
        (options(resources={"a b": 1}), OPTIONS + "resources", "{GPU: 1}"),
        (options(setRmmAllocatorForLibs="cupy,jax"), OPTIONS + "setRmmAllocatorForLibs", "cupy, torch"),
        (options(rmmAsync=True, rmmManagedMemory=True), OPTIONS + "rmmAsync", "rmmManagedMemory"),
        (options(rmmAsync=True, rmmPoolSize=0.5), OPTIONS + "rmmAsync", "rmmPoolSize"),
        (options(rmmReleaseThreshold=0.5, rmmPoolSize=0.5), OPTIONS + "rmmReleaseThreshold", "async"),
        (options(rmmMaximumPoolSize=0.5, rmmAsync=False), OPTIONS + "rmmMaximumPoolSize", "no effect"),
        (options(rmmPoolSize="9GB", rmmMaximumPoolSize="8GB"), OPTIONS + "rmmPoolSize", "above"),
        (UCX | options(enableNvlink=True, rmmManagedMemory=True), OPTIONS + "enableNvlink", "rmmManaged"),
        (UCX | options(enableRdmacm=True), OPTIONS + "enableRdmacm", "InfiniBand"),
        (options(enableNvlink=True), OPTIONS + "enableNvlink", "daskup:transport to ucx"),
        (options(enableInfiniband=True), OPTIONS + "enableInfiniband", "daskup:transport to ucx"),
        (options(enableTcpOverUcx=True), OPTIONS + "enableTcpOverUcx", "daskup:transport to ucx"),
        (options(netDevices="mlx5_0:1"), OPTIONS + "netDevices", "daskup:transport to ucx"),
        ({"transport": "ucx"}, "daskup:transport", "allowUnauthenticatedUcx"),
        (UCX | {"gpu": "none"}, "daskup:transport", "needs GPUs"),
        ({"transport": "uxc"} | options(enableNvlink=True), "daskup:transport", "tls, ucx"),
        ({"env": {"A-B": "x"}}, "daskup:env.A-B", "letters, digits"),
        ({"env": {"A": ["x"]}}, "daskup:env.A", "in quotes"),
        ({"env": {"CUDF_SPILL": "on"}}, "daskup:env.CUDF_SPILL", "enableCudfSpill"),
        ({"env": {"DASK_SCHEDULER_ADDRESS": "x"}}, "daskup:env.DASK_SCHEDULER_ADDRESS", "set by daskup"),
        (
            {"dask": {"distributed.comm": {"require_encryption": False}}},
            "daskup:dask.distributed.comm.require_encryption",
            "always requires",
        ),
        ({"dask": {"distributed": 1}}, "daskup:dask.distributed", "is not a map"),
    ],
)
def test_each_mistake_is_named_once_with_its_fix(raw, path, words):
    (problem,) = parse_settings(raw)[1].problems
    assert problem.path == path
    assert words in str(problem)


def test_unreadable_values_and_conflicts_come_together():
    raw = {"workers": -1, "idleTimout": "5m"} | options(memoryLimit=4, rmmAsync=True, rmmManagedMemory=True)
    paths = [problem.path for problem in parse_settings(raw)[1].problems]
    assert paths == ["daskup:workers", "daskup:idleTimout", OPTIONS + "memoryLimit", OPTIONS + "rmmAsync"]


def test_errors_and_reprs_show_no_value_from_env():
    assert "hunter2" not in str(parse_settings({"env": "TOKEN=hunter2"})[1].problems)
    assert "hunter2" not in str(parse_settings({"env": {"A B": "hunter2", "C": ["hunter2"]}})[1].problems)
    assert "hunter2" not in repr(valid_settings(env={"TOKEN": "hunter2"}))


@pytest.mark.parametrize("name", ["rmmPoolSize", "rmm_pool_size", "rmm-pool-size", "--rmm-pool-size"])
def test_names_come_in_every_case(name):
    assert valid_settings(**{"worker-options": {name: "1GB"}}).worker_options.rmm_pool_size == 10**9


def test_keys_of_other_programs_are_kept():
    dask = {"array.chunk_size": "1MB", "logging": {"distributed.worker": "debug"}}
    settings = valid_settings(env={"my_Var": 4, "ON": True}, dask=dask)
    assert settings.variables == {"my_Var": "4", "ON": "true"}
    assert settings.dask == {"array": {"chunk_size": "1MB"}, "logging": {"distributed.worker": "debug"}}


def test_defaults_follow_the_target():
    local, slurm = valid_settings(), valid_settings(target="slurm")
    assert (local.gpu_mode, local.idle_seconds, local.lifetime_seconds) == ("auto", NEVER, NEVER)
    assert (slurm.gpu_mode, slurm.idle_seconds, slurm.lifetime_seconds) == ("required", 1800, 43200)


def test_nvlink_without_a_pool_is_only_a_warning():
    _, findings = parse_settings(UCX | options(enableNvlink=True))
    assert not findings.problems
    assert "rmmPoolSize" in findings.warnings[0]


def test_settings_are_frozen():
    with pytest.raises(ValidationError):
        valid_settings().workers = 3


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=5), inner, max_size=2),
    max_leaves=4,
)


def sections(model):
    return st.dictionaries(st.sampled_from(list(model.model_fields)), json_values, max_size=5)


@given(sections(Settings), sections(WorkerOptions))
def test_any_config_gives_findings_and_never_an_exception(raw, worker_options):
    _, findings = parse_settings({"worker_options": worker_options} | raw)
    assert all(problem.path.startswith("daskup:") and problem.fix for problem in findings.problems)
