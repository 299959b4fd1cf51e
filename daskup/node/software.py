"""The versions that must agree across a cluster."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata

_PLAIN = ("dask", "distributed", "cloudpickle", "msgpack", "tornado", "toolz", "numpy", "pandas", "pyarrow")
# Wheels of these carry the CUDA version in their name; conda packages do not.
_PER_CUDA = ("cudf", "dask-cudf", "rmm")
DISTRIBUTIONS = (
    *_PLAIN,
    "dask-cuda",
    *(name + suffix for name in _PER_CUDA for suffix in ("", "-cu12", "-cu13")),
)


def library_of(distribution: str) -> str:
    return distribution.removesuffix("-cu12").removesuffix("-cu13")


def installed_versions() -> dict[str, str]:
    """By distribution name, and `python`. Imports none of them."""
    versions = {"python": platform.python_version()}
    for name in DISTRIBUTIONS:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def versions_in_report(report: Mapping[str, Mapping[str, str | None]]) -> dict[str, str]:
    """The same, from the answer of Dask's own `versions` handler."""
    packages = report["packages"]
    versions = {name: version for name in DISTRIBUTIONS if (version := packages.get(name))}
    return {"python": ".".join(str(packages["python"]).split(".")[:3]), **versions}
