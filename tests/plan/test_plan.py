import json
from dataclasses import replace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from daskup.node.spec import NodePlan
from daskup.plan import Endpoints, Placement, plan_node
from daskup.settings.hardware import GpuModel
from tests.testbeds.golden import assert_golden
from tests.testbeds.nodes import valid_settings

GIB = 2**30
T4 = GpuModel("T4", 15 * GIB)
HEAD = Placement(
    folder="/var/lib/daskup",
    is_head=True,
    head=Endpoints("10.0.0.5", 8786, 8787, 8788),
    workers=4,
    cluster_workers=12,
    cores=48,
    host_memory=160 * GIB,
    gpu=T4,
)
OTHER = replace(HEAD, is_head=False)
UCX_SETTINGS = {
    "transport": "ucx",
    "allowUnauthenticatedUcx": True,
    "workerOptions": {
        "rmmPoolSize": "12GB",
        "interface": "ib0",
        "enableNvlink": True,
        "enableInfiniband": True,
        "enableTcpOverUcx": False,
        "netDevices": ["mlx5_0:1", "mlx5_1:1"],
    },
}


def flags(placement=HEAD, **options):
    arguments = plan_node(valid_settings(workerOptions=options), placement).workers.arguments
    return dict(argument.partition("=")[::2] for argument in arguments if argument.startswith("--"))


# A change to these files restarts running clusters on their next `up`.
@pytest.mark.parametrize(
    ("name", "settings", "placement"),
    [
        ("cpu-head", {}, replace(HEAD, gpu=None, bind_host="127.0.0.1")),
        ("gpu-head", {"idleTimeout": "30m", "maxLifetime": "12h"}, HEAD),
        ("ucx-node", UCX_SETTINGS, replace(OTHER, bind_host="10.0.0.6")),
    ],
)
def test_plans_match_their_golden_files(name, settings, placement):
    plan = plan_node(valid_settings(**settings), placement)
    assert_golden(__file__, f"{name}.json", json.dumps(plan.to_dict(), indent=2) + "\n")


def test_only_the_head_leaves_room():
    assert int(flags()["--rmm-maximum-pool-size"]) == 13 * GIB
    assert int(flags()["--memory-limit"]) == 32 * GIB
    assert "--rmm-maximum-pool-size" not in flags(OTHER)
    assert int(flags(OTHER)["--memory-limit"]) == 38 * GIB


def test_defaults_yield_to_the_user():
    pooled = flags(rmmPoolSize=0.95, memoryLimit=0, enableCudfSpill=False)
    assert not {"--rmm-async", "--enable-cudf-spill"} & set(pooled)
    assert pooled["--rmm-pool-size"] == pooled["--rmm-maximum-pool-size"] == "0.95"
    assert pooled["--memory-limit"] == "0"
    assert flags(rmmMaximumPoolSize="1GB")["--rmm-maximum-pool-size"] == str(10**9)
    settings = valid_settings(dask={"dataframe.shuffle.method": "p2p"}, env={"CUDA_DEVICE_ORDER": "X"})
    plan = plan_node(settings, HEAD)
    assert (plan.dask["dataframe"]["shuffle"]["method"], plan.env["CUDA_DEVICE_ORDER"]) == ("p2p", "X")


def test_rmm_can_be_left_unset():
    assert not [flag for flag in flags(rmmAsync=False) if "rmm" in flag]


def test_a_gpu_without_memory_of_its_own_gets_no_limits():
    chosen = flags(replace(HEAD, gpu=GpuModel("GB10", None)), deviceMemoryLimit=0)
    assert not {"--enable-cudf-spill", "--rmm-maximum-pool-size", "--device-memory-limit"} & set(chosen)


def test_cpu_workers_get_no_gpu_flags():
    assert "--rmm-pool-size" not in flags(replace(HEAD, gpu=None), rmmPoolSize=0.5)


@pytest.mark.parametrize("spill", [True, False])
def test_one_setting_covers_spilling_everywhere(spill):
    plan = plan_node(valid_settings(workerOptions={"enableCudfSpill": spill}), HEAD)
    assert ("--enable-cudf-spill" in plan.workers.arguments) is spill
    assert plan.env["CUDF_SPILL"] == ("on" if spill else "off")


@given(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"])))
def test_users_text_stays_text(text):
    settings = valid_settings(env={"A": text}, dask={"a": text}, workerOptions={"localDirectory": f"/{text}"})
    plan = NodePlan.from_dict(json.loads(json.dumps(plan_node(settings, HEAD).to_dict())))
    assert plan.env["A"] == text
    assert f"--local-directory=/{text}" in plan.workers.arguments
    assert yaml.safe_load(yaml.safe_dump(plan.dask))["a"] == text
