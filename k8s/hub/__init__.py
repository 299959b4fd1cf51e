"""Dask Gateway and JupyterHub: the values for their charts, and the objects beside them."""
