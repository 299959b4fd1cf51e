"""The cluster as smoke's steps use it."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

import cloudpickle
from distributed import Client

# Smoke's tasks run ahead of whatever else the cluster has queued.
_PRIORITY = 1000


class CheckError(Exception):
    pass


def expect(what: str, actual: object, known: object) -> None:
    if actual != known:
        raise CheckError(f"{what} is {actual}, and should be {known}")


def on_host(frame: Any) -> Any:
    return frame.to_pandas() if hasattr(frame, "to_pandas") else frame


def load_collections(engine: str) -> None:
    import_module("dask_cudf" if engine == "cudf" else "dask.dataframe")


class ByValue:
    """A function that travels as bytecode, since workers lack this package. They run the head's Python."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__name__ = f"smoke{function.__name__}"
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        # Dask tries plain pickle first, which would send only the function's name.
        cloudpickle.register_pickle_by_value(sys.modules[str(__package__)])
        return cloudpickle.loads, (cloudpickle.dumps(self._function),)


class Cluster:
    def __init__(self, client: Client, engine: str, bucket_url: str) -> None:
        self.client = client
        self.bucket_url = bucket_url
        # The name of the dataframe library: cudf or pandas.
        self.engine = engine
        # The steps name workers, so none may retire meanwhile. daskup/node/scaling/holds.py reads this.
        client.set_metadata(["daskup-held-workers", client.id], ["smoke's checks", None])
        workers = client.scheduler_info(n_workers=-1)["workers"]
        self.workers = dict(sorted((str(info["name"]), address) for address, info in workers.items()))
        self.moved_bytes: int | None = None

    def on_each_worker(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Run it as tasks, since a worker's CUDA context belongs to the thread that computes."""
        futures = {name: self.submit(i, function, *arguments) for i, name in enumerate(self.workers)}
        results = {}
        for name, future in futures.items():
            try:
                results[name] = future.result()
            except Exception as error:
                raise CheckError(f"{name}: {describe(error)}") from None
        return results

    def collection(self, make: Callable[[str, int], Any], partitions: int, first_worker: int = 0) -> Any:
        """A Dask dataframe whose partitions are made on the workers in turn."""
        parts = [self.submit(first_worker + i, make, self.engine, i) for i in range(partitions)]
        # The scheduler needs the same imports, which take a second or more. Here they overlap.
        with ThreadPoolExecutor() as pool:
            pool.submit(self.client.run_on_scheduler, ByValue(load_collections), self.engine)
            load_collections(self.engine)
        meta = make(self.engine, 0).head(0)
        return import_module("dask.dataframe").from_delayed(parts, meta=meta)

    def submit(self, worker: int, function: Callable[..., Any], *arguments: Any) -> Any:
        address = list(self.workers.values())[worker % len(self.workers)]
        return self.client.submit(
            ByValue(function), *arguments, workers=[address], pure=False, priority=_PRIORITY
        )


def describe(error: Exception) -> str:
    return (str(error) if isinstance(error, CheckError) else f"{type(error).__name__}: {error}")[:1000]
