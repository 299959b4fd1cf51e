"""Writes Parquet files that pandas reads back with the types that were written."""

from typing import Any

import pyarrow as pa
from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine
from dask_cudf.io.parquet import CudfEngine

from .frames import kind


class ParquetEngine(CudfEngine):  # type: ignore[misc]
    """cuDF marks numbers that have nulls as pandas' nullable types, which compare differently.

    So Arrow writes such a partition. It also casts one whose integers have become floats.
    """

    @staticmethod
    def write_partition(df: Any, *arguments: Any, **options: Any) -> Any:
        schema = options["schema"]
        declared = {name: schema.field(name).type for name in df.columns if name in schema.names}
        found = {name: kind(df[name].dtype) for name in declared}
        if not any(
            (found[name] in "biuf" and (df[name]._column.nullable or df[name].hasnans))
            or (found[name] == "f" and pa.types.is_integer(declared[name]))
            for name in declared
        ):
            return CudfEngine.write_partition(df, *arguments, **options)
        # dask-cudf declares dates, decimals and lists as text.
        if any(found[name] != "s" and "string" in str(declared[name]) for name in declared):
            options["schema"] = None
        return ArrowDatasetEngine.write_partition(df.to_pandas(), *arguments, **options)
