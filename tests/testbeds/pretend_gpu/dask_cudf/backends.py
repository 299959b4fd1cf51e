import dask.dataframe as dd
from dask import config
from dask.dataframe.backends import DataFrameBackendEntrypoint


class CudfBackendEntrypoint(DataFrameBackendEntrypoint):
    @staticmethod
    def read_parquet(*arguments, **options):
        """Dask's own reader lays out the partitions for dask-cudf too."""
        with config.set({"dataframe.backend": "pandas"}):
            return dd.read_parquet(*arguments, **options)
