"""The preload of a GPU cluster's clients. It imports no cuDF, which not every script wants."""

import dask.config
from distributed import Client

from .gpu.fusing import USUAL_SCHEDULER, FusingScheduler
from .pandas_compat.preload import follow_pandas
from .spec import FUSING_KEY


def dask_setup(client: Client) -> None:
    # Dask takes the setting back when the client closes.
    if dask.config.get(FUSING_KEY, False) and dask.config.get("scheduler", None) == USUAL_SCHEDULER:
        dask.config.set(scheduler=FusingScheduler())
    follow_pandas()
