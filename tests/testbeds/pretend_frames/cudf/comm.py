# Dask imports this name before it sends a frame, and then falls back to pickle.
serialize = None
