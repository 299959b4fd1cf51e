from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine as CudfEngine  # noqa: F401
