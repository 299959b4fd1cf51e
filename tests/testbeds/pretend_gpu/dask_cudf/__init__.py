import dask.dataframe  # noqa: F401
