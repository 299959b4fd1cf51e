"""The backend `cudf-sized`: dask-cudf's, with Parquet partitions sized for the workers."""

from typing import Any

from dask_cudf.backends import CudfBackendEntrypoint

from .partitions import options_for


class SizedCudf(CudfBackendEntrypoint):  # type: ignore[misc]
    @staticmethod
    def read_parquet(path: Any, *arguments: Any, **given: Any) -> Any:
        return CudfBackendEntrypoint.read_parquet(path, *arguments, **options_for(path, given), **given)
