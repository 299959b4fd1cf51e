"""Makes a job's folder importable on the scheduler and on every worker, for as long as the job runs.

Dask pickles a module's functions by name. Workers lack this package, so the plugin travels by value.
"""

import asyncio
import importlib
import io
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

import cloudpickle
from distributed import Scheduler, Worker, WorkerPlugin

_WORKER_SECONDS = 60


def _offer(folder: Path, roots: Sequence[str]) -> None:
    sys.path[:0] = [str(folder / root) for root in roots]
    importlib.invalidate_caches()


def _withdraw(folder: Path) -> None:
    """Forgets the modules too, so that the next job gets its own versions."""
    prefix = f"{folder}/"
    ours = []
    for name, module in list(sys.modules.items()):
        # Past `getattr`, which would make a lazy module load.
        namespace = object.__getattribute__(module, "__dict__") if isinstance(module, type(sys)) else {}
        places = [namespace.get("__file__"), *getattr(namespace.get("__path__"), "_path", ())]
        ours += [name] if any(str(place).startswith(prefix) for place in places) else []
    for name in ours:
        del sys.modules[name]
    sys.path[:] = [each for each in sys.path if not f"{each}/".startswith(prefix)]


def _checksums(archive: bytes, roots: Sequence[str], script: str) -> dict[str, int]:
    """Of the modules, by their paths from where they are imported."""
    members = zipfile.ZipFile(io.BytesIO(archive)).infolist()
    return {
        str(path.relative_to(root)): member.CRC
        for root in reversed(roots)
        for member in members
        if (path := Path(member.filename)).suffix == ".py"
        and path.is_relative_to(root)
        and path != Path(script)
    }


class _Modules(WorkerPlugin):
    def __init__(self, archive: bytes, roots: Sequence[str]) -> None:
        self._archive = archive
        self._roots = roots

    def setup(self, worker: Worker) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=worker.local_directory, prefix="job-"))
        zipfile.ZipFile(io.BytesIO(self._archive)).extractall(self._folder)
        self._archive = b""
        _offer(self._folder, self._roots)

    def teardown(self, worker: Worker) -> None:
        _withdraw(self._folder)
        shutil.rmtree(self._folder, ignore_errors=True)


class JobModules:
    def __init__(self, scheduler: Scheduler, spool: Path) -> None:
        self._scheduler = scheduler
        self._spool = spool
        self._removals: set[asyncio.Task[object]] = set()
        self._checksums: dict[str, dict[str, int]] = {}
        cloudpickle.register_pickle_by_value(sys.modules[__name__])

    async def add(self, job: str, archive: bytes, script: str) -> None:
        roots = [str(Path(script).parent), "."]
        self._claim_names(job, _checksums(archive, roots, script))
        # The last job's modules may have the same names. A worker that is stuck fails below.
        if self._removals:
            await asyncio.wait(self._removals, timeout=_WORKER_SECONDS)
        _offer(self._spool / job / "files", roots)
        plugin = cloudpickle.dumps(_Modules(archive, roots))
        request = self._scheduler.register_worker_plugin(None, plugin, f"daskup-{job}", idempotent=False)
        try:
            for worker, reply in (await asyncio.wait_for(request, _WORKER_SECONDS)).items():
                if reply["status"] != "OK":
                    raise OSError(f"{worker} said {dict(reply).get('exception_text')}")
        except OSError as error:
            self.remove(job)
            raise OSError(f"not every worker took the folder: {str(error) or 'one gave no answer'}") from None

    def _claim_names(self, job: str, ours: dict[str, int]) -> None:
        """A worker has one module of each name, so this job would silently run the other's."""
        for other, theirs in self._checksums.items():
            if clash := next((name for name in ours if theirs.get(name, ours[name]) != ours[name]), None):
                raise ValueError(
                    f"job {other} still runs with another {clash}, and workers hold only one. Wait for it, "
                    f"or end it with `daskup cancel {other}`."
                )
        self._checksums[job] = ours

    def remove(self, job: str) -> None:
        self._checksums.pop(job, None)
        if f"daskup-{job}" in self._scheduler.worker_plugins:
            _withdraw(self._spool / job / "files")
            removal = asyncio.create_task(self._scheduler.unregister_worker_plugin(None, f"daskup-{job}"))
            self._removals.add(removal)
            removal.add_done_callback(self._removals.discard)
