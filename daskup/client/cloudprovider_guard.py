"""Brings the guard of Dask's HTTP ports to dask-cloudprovider's instances, which have no agent's zip."""

import base64
import io
import shlex
import zipfile
from contextlib import AbstractContextManager
from pathlib import Path

import dask.config

from daskup import node
from daskup.node.spec import PACKAGE_IN_ZIP
from daskup.plan.config import guard_config

_MODULES = ("__init__.py", "dashboard/__init__.py", "dashboard/links.py", "dashboard/guard.py", "wire.py")
# $0 is the zip, and the other arguments are the command.
_WITH_ZIP = (
    'zip=$(mktemp) && echo "$0" | base64 -d >"$zip" && PYTHONPATH=$zip${PYTHONPATH:+:$PYTHONPATH} exec "$@"'
)


def guard_in_config(process: str, preload: str | None = None) -> AbstractContextManager[object]:
    """The library copies this machine's Dask config into a command. `preload` replaces the config's own."""
    section = dask.config.get(f"distributed.{process}") | ({"preload": preload} if preload else {})
    guard = guard_config(process, section)
    return dask.config.set({f"distributed.{process}.{key}": value for key, value in guard.items()})


def with_guard_modules(command: str) -> str:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in _MODULES:
            archive.writestr(f"{PACKAGE_IN_ZIP}/{name}", (Path(node.__file__).parent / name).read_bytes())
    prefix = shlex.join(["sh", "-c", _WITH_ZIP, base64.b64encode(buffer.getvalue()).decode()])
    # The library puts a command between YAML's single quotes as it is.
    return " ".join([prefix.replace("'", "''"), command])
