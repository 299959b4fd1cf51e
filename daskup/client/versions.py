"""Checks whether this environment can safely exchange pickles with a cluster."""

import warnings
from collections.abc import Mapping

from daskup.errors import VersionMismatchError
from daskup.node.software import library_of

# How many leading parts of a version must match. Bytecode of another Python minor can crash the
# scheduler, Dask pickles its graph classes, and arrays and frames change their pickles between majors.
_MUST_MATCH = {"python": 2, "dask": 3, "distributed": 3, "numpy": 1, "pandas": 1}


def check_versions(here: Mapping[str, str], cluster: Mapping[str, str]) -> None:
    """Raise on a difference that breaks pickles, and warn of others. Only what both sides have counts."""
    theirs = {library_of(name): version for name, version in cluster.items()}
    differing = {
        name: (version, theirs[library_of(name)])
        for name, version in here.items()
        if theirs.get(library_of(name), version) != version
    }
    fatal = {name for name, pair in differing.items() if not _agree(*pair, parts=_MUST_MATCH.get(name, 0))}
    if "python" not in fatal:
        differing.pop("python", None)
    if not differing:
        return

    table = "".join(
        f"\n  {name}: {ours} here, {other} on the cluster" for name, (ours, other) in differing.items()
    )
    pins = " ".join(f"{name}=={other}" for name, (_, other) in differing.items() if name != "python")
    fix = f"pip install {pins}"
    if "python" in fatal:
        minor = ".".join(theirs["python"].split(".")[:2])
        # A new environment needs every version, not only those that differ today.
        pins = " ".join(f"{name}=={theirs[name]}" for name in here if name != "python" and name in theirs)
        fix = f"python{minor} -m venv cluster-env && cluster-env/bin/pip install {pins}"
        fix += "\nThen install daskup there as you did here."
    if fatal:
        raise VersionMismatchError(
            f"This environment does not match the cluster's, so nothing was sent.{table}\n"
            f"To match it:\n  {fix}\nOr use `daskup run`, which needs no matching versions."
        )
    warnings.warn(f"Some libraries differ from the cluster's.{table}\nTo match it:\n  {fix}", stacklevel=3)


def _agree(ours: str, theirs: str, parts: int) -> bool:
    return ours.split(".")[:parts] == theirs.split(".")[:parts]
