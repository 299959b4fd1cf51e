"""What is sent to the head to run a script."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from daskup.client.code_folder import CodeFolder, read_folder
from daskup.client.fetch import Fetched, check_patterns
from daskup.client.file_names import shown
from daskup.client.job import PATIENCE_SECONDS, HeadJob, Sink, new_job_id
from daskup.client.job_options import (
    JobOptions,
    StrPath,
    check_options,
    environment_in,
    limits_in,
    owner,
    paths_in,
    texts_in,
)
from daskup.client.job_packages import JobPackages
from daskup.client.scaling import size_in
from daskup.client.session import Session
from daskup.client.transfer import send_folder
from daskup.errors import UsageError
from daskup.node.clocks import format_duration
from daskup.node.files.entries import encode
from daskup.node.files.job_folder import SCRIPT
from daskup.node.jobs.masking import Mask

log = logging.getLogger(__name__)

_LITTLE_LIFETIME_SECONDS = 30 * 60
# Linux starts no program with an argument of 128 KiB.
_MOST_ARGUMENT_BYTES = 100_000
_MOST_SCRIPT_BYTES = 50 * 10**6


class JobSetting:
    """The folder, variables and packages that a job or a notebook's shell runs in."""

    def __init__(
        self, folder: CodeFolder | None, options: JobOptions, script: tuple[str, bytes] | None = None
    ) -> None:
        self.folder = folder and folder.without(paths_in(options.get("env_file")), "--env-file")
        self.environment = environment_in(options)
        self._packages = JobPackages(
            texts_in(options.get("packages")), paths_in(options.get("requirements")), script
        )

    def send(self, job: HeadJob) -> dict[str, Any]:
        """Returns the arguments of the `start` handler that go with it."""
        if self.folder:
            if self.folder.held_back:
                log.warning("daskup: %s", self.folder.held_back_line())
            send_folder(job, self.folder)
        request = self._packages.send(job)
        return {"environment": asdict(self.environment), "packages": request and asdict(request)}


class JobBundle:
    """A script with its arguments and options, and the paths to fetch after it. All are checked here."""

    def __init__(
        self,
        script: StrPath | None,
        args: Sequence[StrPath],
        folder: StrPath | None,
        fetch_paths: Sequence[str] = (),
        options: JobOptions | None = None,
    ) -> None:
        self.options = options = options or {}
        check_options(options)
        check_patterns(fetch_paths)
        self.limits = limits_in(options)
        self.fetch_paths = fetch_paths
        self.fetched = Fetched()
        self.arguments = as_strings(args, '`args` must be a list of strings, such as ["--rows", "10"].')
        if sum(len(os.fsencode(each)) + 1 for each in self.arguments) > _MOST_ARGUMENT_BYTES:
            raise UsageError(
                "The script's arguments are over 100 kB. Put them in a file, and send its folder."
            )
        self._module = module = options.get("module")
        if (script is None) == (module is None):
            raise UsageError("Name either a script or, with `module`, a module.")
        if module is not None:
            script = _file_of(module, Path(folder or ".").expanduser())
            folder = folder or (script and ".")
        self._path = (
            Path(os.path.normpath(Path(script).expanduser().absolute())) if script is not None else None
        )
        self._source = _read_script(self._path, script) if self._path and script is not None else b""
        name = self._name_in(folder) if self._path else None
        code = (
            read_folder(Path(folder).expanduser().resolve(), name, fetch_paths)
            if folder is not None
            else None
        )
        self.script = module or str(name)
        self._setting = JobSetting(code, options, (name, self._source) if name else None)
        self._refuse_secrets_in_arguments()
        self._start: dict[str, Any] = {}
        self._cwd: str | None = None

    @property
    def held_back(self) -> dict[str, str]:
        """The names in the folder that stay at home, each with its reason."""
        return self._setting.folder.held_back if self._setting.folder else {}

    def send(self, session: Session, sink: Sink) -> HeadJob:
        """Returns the job, not yet started."""
        # A cluster that never answered is not waited for.
        left = (status := session.require_this_release()).get("lifetime_seconds_left")
        if (size := size_in(status)) and self.limits.workers > size.max_workers:
            raise UsageError(
                f"--workers is {self.limits.workers}, and the cluster can have at most {size.max_workers}. "
                "Lower it, or raise daskup:maxWorkers and run `daskup up`."
            )
        if left is not None and left < min(_LITTLE_LIFETIME_SECONDS, self.limits.timeout or left + 1):
            log.warning(
                "daskup: The cluster stops in %s (maxLifetime), and interrupts the script if it still runs.",
                format_duration(max(0, left)),
            )
        head_job = HeadJob(session, sink, new_job_id(self.options.get("name")), PATIENCE_SECONDS)
        limits = replace(self.limits, hourly_price=session.backend.billing.hourly)
        self._start = self._setting.send(head_job) | {"limits": asdict(limits)}
        if self._setting.folder:
            return head_job
        if not self._module:
            head_job.upload({self.script: self._source})
        self._cwd = str(Path.cwd()) if session.backend.shares_files else None
        if self._cwd and self.fetch_paths:  # They tell its files from those of other jobs in the same folder.
            head_job.call("note_fetch_paths", paths=encode(self.fetch_paths))
        return head_job

    def start(self, head_job: HeadJob, stdin: str) -> bool:
        """Returns False if the cluster is stopping, so that the job will not begin."""
        reply = head_job.start(
            *(self.script, self.arguments, self._cwd, SCRIPT),
            **self._start,
            shared=bool(self.options.get("shared")),
            origin=self._cwd and self._path and bytes(self._path),
            stdin=stdin,
            is_module=bool(self._module),
            name=self.options.get("name"),
            owner=owner(),
        )
        return not reply.get("is_stopping")

    def _name_in(self, folder: StrPath | None) -> str:
        assert self._path
        if folder is None:
            return os.fsencode(self._path.name).decode(errors="replace")
        root = Path(folder).expanduser().resolve()
        within = next((each for each in self._path.parents if each.resolve() == root), None)
        if within is None:
            raise UsageError(
                f"The script {shown(self._path)} is not inside the folder {shown(folder)}. "
                "Name one that holds it."
            )
        return self._path.relative_to(within).as_posix()

    def _refuse_secrets_in_arguments(self) -> None:
        environment = self._setting.environment
        for name in environment.secrets:
            mask = Mask([environment.variables[name]])
            if any(mask.text(each) != each for each in self.arguments):
                raise UsageError(
                    f"The secret {name} is among the script's arguments, which are recorded and which others "
                    f"can read. Have the script read os.environ[{name!r}]."
                )


def _file_of(module: str, folder: Path) -> Path | None:
    """None if the folder lacks the module, which may be installed on the cluster."""
    if not all(map(str.isidentifier, parts := module.split("."))) or parts[-1] == "py":
        raise UsageError(f"-m takes a module's name, such as package.module, and not {module!r}.")
    path = folder.joinpath(*parts)
    return next(filter(Path.is_file, (path / "__main__.py", path.with_suffix(".py"))), None)


def _read_script(path: Path, as_given: StrPath) -> bytes:
    try:
        with path.open("rb") as file:
            source = file.read(_MOST_SCRIPT_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the script {shown(as_given)}: {error.strerror}.") from None
    if len(source) > _MOST_SCRIPT_BYTES:
        raise UsageError(
            f"The script {shown(as_given)} is over {_MOST_SCRIPT_BYTES / 1e6:.0f} MB. Read data from "
            "a file in its folder, or from a bucket."
        )
    return source


def as_strings(values: Sequence[StrPath], complaint: str) -> list[str]:
    if isinstance(values, str | os.PathLike) or not all(
        isinstance(each, str | os.PathLike) for each in values
    ):
        raise UsageError(complaint)
    return [os.fspath(each) for each in values]
