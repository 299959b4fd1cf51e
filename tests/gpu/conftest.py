from importlib.util import find_spec

import pytest

from daskup.backends.gpus import NoGpuError, find_gpus


@pytest.fixture(autouse=True)
def real_gpu(real_gpu_env):
    try:
        first = find_gpus(real_gpu_env["CUDA_VISIBLE_DEVICES"])[0]
    except NoGpuError as absence:
        pytest.skip(f"needs a GPU: {absence}")
    assert find_spec("cudf"), "this machine has a GPU: install the gpu extra, as scripts/test does"
    return first
