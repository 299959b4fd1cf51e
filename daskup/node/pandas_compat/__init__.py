"""Makes dask.dataframe on cuDF give pandas' answers."""
