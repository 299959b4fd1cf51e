"""Makes cuDF give pandas' answers in this process. It is also a preload for Dask's processes."""

from importlib import import_module
from typing import Any

from ..import_hooks import when_imported
from ..spec import FOLLOWING_KEY, SIZING_KEY


def follow_pandas() -> None:
    """Imports neither cuDF nor Dask. Each part applies once its library is loaded, if Dask's config asks."""
    when_imported("cudf", set_cudf_mode)
    when_imported("dask.dataframe", _register_readers)
    when_imported("dask.dataframe", register_computing)
    when_imported("dask_cudf.core", _register_collections)


def dask_setup(_: object) -> None:
    follow_pandas()


def is_following() -> bool:
    return _is_on(FOLLOWING_KEY)


def set_cudf_mode() -> None:
    if is_following():
        import_module("cudf").set_option("mode.pandas_compatible", True)


def _register_readers() -> None:
    if _is_mentioned() or _is_on(SIZING_KEY):
        import_module("..gpu.cudf_backend", __package__).register()


def register_computing() -> None:
    """The module is imported at its first use.

    When a graph is unpickled, Dask may be imported halfway through one of the modules that it needs.
    """

    def collection_of(step: Any) -> Any:
        return import_module("..gpu.computing", __package__).collection_of(step)

    if _is_mentioned():
        pandas, table = import_module("pandas"), import_module("dask._dispatch").get_collection_type
        table.register((pandas.DataFrame, pandas.Series, object), lambda _: collection_of)


def _register_collections() -> None:
    # If that module is importing dask-cudf just now, it registers them once it is whole.
    if _is_mentioned() and hasattr(collections := import_module(".collections", __package__), "register"):
        collections.register()


def _is_mentioned() -> bool:
    """A script may turn the setting off just for an import, so only its presence is checked here."""
    return import_module("dask.config").get(FOLLOWING_KEY, None) is not None


def _is_on(key: str) -> bool:
    return bool(import_module("dask.config").get(key, False))
