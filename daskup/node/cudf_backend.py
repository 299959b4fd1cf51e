"""dask-cudf's backend, with Parquet partitions sized for the workers."""

from importlib import import_module
from typing import Any

from dask.dataframe.backends import DataFrameBackendEntrypoint
from dask.dataframe.dask_expr._backends import dataframe_creation_dispatch

from .partitions import read_sized


def _dask_cudf() -> Any:
    return import_module("dask_cudf.backends").CudfBackendEntrypoint()


class SizedCudf(DataFrameBackendEntrypoint):
    """No subclass of dask-cudf's, so that cuDF is imported only once it is used."""

    def __getattribute__(self, name: str) -> Any:
        is_own = name == "read_parquet" or name.startswith("__")
        return super().__getattribute__(name) if is_own else getattr(_dask_cudf(), name)

    @staticmethod
    def read_parquet(path: Any = None, *arguments: Any, **given: Any) -> Any:
        return read_sized(_dask_cudf().read_parquet, path, *arguments, **given)


def register() -> None:
    """Under dask-cudf's own name, which `dask_cudf.read_parquet` and many scripts select."""
    dataframe_creation_dispatch.register_backend("cudf", SizedCudf())
