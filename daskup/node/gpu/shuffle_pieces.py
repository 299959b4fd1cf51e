"""Lets a shuffle of more than the GPU holds finish.

cuDF splits a partition into views, and spills only whole buffers. To join one piece of every partition it
would bring the whole table back to the GPU.
"""

from importlib import import_module
from typing import Any

from distributed import Worker, WorkerPlugin


class SeparatePieces(WorkerPlugin):
    name = "daskup-separate-pieces"

    def setup(self, worker: Worker) -> None:
        try:
            import_module("dask_cudf")
        except ImportError:  # An image may have Dask-CUDA for arrays alone.
            return
        import cudf
        from dask.dataframe.dispatch import group_split_dispatch

        split_into_views = group_split_dispatch.dispatch(cudf.DataFrame)

        def split(*arguments: Any, **options: Any) -> dict[int, Any]:
            return {key: view.copy() for key, view in split_into_views(*arguments, **options).items()}

        group_split_dispatch.register((cudf.DataFrame, cudf.Series), split)
