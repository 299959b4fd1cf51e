"""Wraps dask-cudf's backend, to size Parquet partitions for the workers and to read as pandas does."""

from functools import partial
from importlib import import_module
from typing import Any

from dask.dataframe import backends
from dask.dataframe.dask_expr import _backends

from ..pandas_compat.preload import is_following

_READ_BY_PANDAS = {"from_dict", "read_csv", "read_json", "read_orc"}


def _dask_cudf() -> Any:
    return import_module("dask_cudf.backends").CudfBackendEntrypoint()


def _readers() -> Any:
    return import_module("..pandas_compat.readers", __package__)


class CudfBackend(backends.DataFrameBackendEntrypoint):
    """It delegates to dask-cudf's backend instead of subclassing it, so cuDF is imported only when used."""

    def __getattribute__(self, name: str) -> Any:
        if name == "read_parquet" or name.startswith("__"):
            return super().__getattribute__(name)
        stock = getattr(_dask_cudf(), name)
        if name == "to_backend" and is_following():
            return partial(_readers().to_backend, stock)
        return partial(_readers().read, name, stock) if name in _READ_BY_PANDAS and is_following() else stock

    @staticmethod
    def read_parquet(path: Any = None, *arguments: Any, **given: Any) -> Any:
        read = _dask_cudf().read_parquet
        if is_following():
            read = partial(_readers().read_parquet, read)
        return import_module(".partitions", __package__).read_sized(read, path, *arguments, **given)


def register() -> None:
    """Register it as "cudf", the name that `dask_cudf.read_parquet` and many scripts select."""
    for module in (backends, _backends):  # Dask has some readers in each table.
        module.dataframe_creation_dispatch.register_backend("cudf", CudfBackend())
