"""Lets cuDF frames go from GPU to GPU over UCX while cuDF spills.

Dask-CUDA then leaves out all of cuDF's serializers, to keep Dask from spilling the frames too, so they
would be pickled through the host. Only UCX uses the `cuda` ones.
"""

from importlib.util import find_spec

from distributed import Worker, WorkerPlugin
from distributed.protocol.cuda import cuda_deserialize, cuda_serialize


class GpuTransfers(WorkerPlugin):
    name = "daskup-gpu-transfers"

    def setup(self, worker: Worker) -> None:
        if not find_spec("cudf"):  # An image may have Dask-CUDA for arrays alone.
            return
        import cudf

        for kind in (cudf.DataFrame, cudf.Series):
            cuda_serialize.register(kind, kind.device_serialize)
            cuda_deserialize.register(kind, kind.device_deserialize)
