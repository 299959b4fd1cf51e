"""Makes `compute()` fuse a chain of steps into one task, as `persist()` does."""

from typing import Any

import dask.config
import yaml
from dask.base import get_scheduler

USUAL_SCHEDULER = "dask.distributed"


def _client_get() -> Any:
    return get_scheduler(scheduler=USUAL_SCHEDULER)


class FusingScheduler(str):
    """A value for Dask's `scheduler` setting that is both a scheduler function and the usual name.

    The setting is Dask's only public hook between `compute()` and the client. Dask and other libraries also
    compare, pickle and dump it, so it must still pass for the name "dask.distributed".
    """

    __slots__ = ()

    def __new__(cls) -> "FusingScheduler":
        return super().__new__(cls, USUAL_SCHEDULER)

    def __call__(self, graph: Any, keys: Any, **options: Any) -> Any:
        is_wanted = dask.config.get("optimization.fuse.active", None) is not False
        # Several results would each repeat the steps that they share.
        match getattr(graph, "operands", None):
            case [only] if is_wanted and hasattr(only, "fuse") and keys == only.__dask_keys__():
                if (fused := only.fuse()) is not only:
                    graph, keys = fused, fused.__dask_keys__()
        return _client_get()(graph, keys, **options)

    @property
    def __self__(self) -> Any:
        """`persist()` and xarray look here for the client, to tell that they run on a cluster."""
        return _client_get().__self__

    def __eq__(self, other: object) -> bool:
        """Dask compares the setting with the client's `get`, to choose a cluster-wide lock."""
        return other == (_client_get() if hasattr(other, "__self__") else USUAL_SCHEDULER)

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (USUAL_SCHEDULER,)


for _dumper in (yaml.Dumper, yaml.SafeDumper):
    _dumper.add_representer(FusingScheduler, lambda dumper, _: dumper.represent_str(USUAL_SCHEDULER))
