"""The private Python environment that a host gets if it lacks RAPIDS."""

import hashlib
import io
import time
import zipfile
from collections.abc import Callable, Sequence
from functools import cache
from importlib import resources
from pathlib import Path

from packaging.requirements import Requirement
from pydantic import BaseModel

from daskup import release
from daskup.backends.shell.login import script_of
from daskup.backends.ssh.host import Host
from daskup.errors import ClusterError

# The least driver and compute capability for each of daskup's extras, the preferred first.
NEEDS_OF_EXTRA = {"gpu-cu13": (580, 7.5), "gpu": (535, 7.0)}
# What the nodes need beside RAPIDS. They get daskup's own ranges, which are the same whoever deploys.
_SHARED = "bokeh dask distributed ipython msgpack numpy packaging pandas pip psutil pyarrow pyyaml"
_LOG = "logs/install.log"
_INSTALL_SECONDS = 3600
_REPORT_SECONDS = 5


class Environment(BaseModel):
    """A stored format."""

    # The host's own, from which it is made.
    python: str
    minor: int
    requirements: list[str]

    @property
    def name(self) -> str:
        digest = hashlib.sha256(" ".join(self.requirements).encode()).hexdigest()
        return f"python3.{self.minor}-{digest[:12]}"

    def folder_on(self, host: Host) -> str:
        return f"{host.folder.rpartition('/')[0]}/environments/{self.name}"


def requirements_with(extra: str | None) -> list[str]:
    shared = [each for each in release.requirements_of(None) if Requirement(each).name in _SHARED.split()]
    return [*shared, *(release.requirements_of(extra) if extra else ())]


def install(
    wanted: Sequence[tuple[Host, Environment]], index: str, progress: Callable[[str], object]
) -> None:
    """On all hosts at once. It goes on if this process ends, and the next call waits for it."""
    running = [(host, each) for host, each in wanted if not _is_ready(host, each)]
    for host, environment in running:
        progress(f"Installing {environment.folder_on(host)} on {host.name}. That happens once.")
        if not host.runs("install"):
            host.write({"install.sh": script_of(__name__, "install.sh"), "pip.zip": _pip(), "index": index})
            places = (host.folder, environment.folder_on(host), environment.python)
            host.detach(
                "install", _LOG, "bash", f"{host.folder}/install.sh", *places, *environment.requirements
            )
    began = reported_at = time.monotonic()
    while running:
        time.sleep(0.5)
        progress("")
        for host, environment in list(running):
            if not host.runs("install"):
                running.remove((host, environment))
                if not _is_ready(host, environment):
                    raise ClusterError(_failure_on(host))
        if (now := time.monotonic()) - began > _INSTALL_SECONDS:
            raise ClusterError(
                "The installation has taken an hour. It goes on, and the next `up` waits again."
            )
        if now - reported_at > _REPORT_SECONDS:
            reported_at = now
            for host, _ in running:
                last = host.last_words(_LOG).rpartition("\n")[2].strip()
                progress(f"[{now - began:.0f} s] {host.name}: {last[:100]}")


def _is_ready(host: Host, environment: Environment) -> bool:
    return bool(host.login.read(environment.folder_on(host), "ready"))


def _failure_on(host: Host) -> str:
    said = "".join(f"\n  | {line[:400]}" for line in host.last_words(_LOG).splitlines())
    return (
        f"The installation on {host.name} failed:{said}\nThe host must reach a package index, which may be "
        "daskup:packageIndex. Or select an environment of your own with daskup:ssh.setup."
    )


@cache
def _pip() -> bytes:
    """It runs from a zip."""
    root, buffer = Path(str(resources.files("pip"))), io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in (root, *root.rglob("*")):
            if path.suffix not in (".exe", ".pyc"):
                archive.write(path, path.relative_to(root.parent))
    return buffer.getvalue()
