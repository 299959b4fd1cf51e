import cudf
import dask.dataframe as dd
from dask import config
from dask._collections import new_collection
from dask.dataframe.backends import DataFrameBackendEntrypoint
from dask.dataframe.dask_expr._expr import Elemwise


class Uploaded(Elemwise):
    _parameters = ("frame",)
    _projection_passthrough = True
    operation = staticmethod(cudf.from_pandas)


class CudfBackendEntrypoint(DataFrameBackendEntrypoint):
    @staticmethod
    def read_parquet(*arguments, **options):
        with config.set({"dataframe.backend": "pandas"}):
            return new_collection(Uploaded(dd.read_parquet(*arguments, **options)))
