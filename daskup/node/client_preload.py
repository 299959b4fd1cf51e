"""The preload of a GPU cluster's clients. It imports no cuDF, which not every script wants."""

from importlib import import_module

import dask.config
from distributed import Client

from .fusing import USUAL_SCHEDULER, FusingScheduler
from .spec import FUSING_KEY, SIZING_KEY


def dask_setup(client: Client) -> None:
    # Dask takes the setting back when the client closes.
    if dask.config.get(FUSING_KEY, False) and dask.config.get("scheduler", None) == USUAL_SCHEDULER:
        dask.config.set(scheduler=FusingScheduler())
    if dask.config.get(SIZING_KEY, False):
        import_module(".cudf_backend", __package__).register()
