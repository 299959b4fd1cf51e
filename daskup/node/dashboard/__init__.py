"""The token that guards Dask's HTTP ports, and the way to the dashboard through the scheduler's port."""
