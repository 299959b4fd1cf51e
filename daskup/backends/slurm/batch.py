"""Submits, changes and cancels a cluster's job. It is found by its name, which no other job has."""

import base64
import hashlib
import json
import logging
import secrets
import shlex
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import dropwhile, takewhile
from pathlib import Path

import yaml

from daskup.backends.batch_system import BatchSystem, ControllerError, QueuedJob
from daskup.backends.slurm import layout
from daskup.backends.slurm.login import CommandError, Login
from daskup.backends.slurm.queue import SBATCH, Slurm
from daskup.backends.slurm.request import JobRequest
from daskup.backends.slurm.stop_reasons import HEAD_STATE, find_ending
from daskup.backends.waiting import REPLACED, wait_for_head, wait_until
from daskup.errors import ClusterError
from daskup.node.archive import build_archive, build_program
from daskup.node.placeholders import fill_in
from daskup.node.spec import NodePlan
from daskup.node.state import NodeState, StopReason
from daskup.plan.config import without_node_modules

log = logging.getLogger(__name__)

_JOB_SOURCES = Path(__file__).parent / "job"
_LAUNCHER_SOURCES = ("node/**/*.py", "backends/slurm/layout.py", "backends/slurm/job/*.py")
# Controllers are shared, so the longer someone watches, the longer an answer is used.
_QUEUE_CACHE_SECONDS = (2, 30)
_END_SECONDS = 300
_COMPLETING_SECONDS = 90
_PLAN_SECONDS = 180


@dataclass(frozen=True)
class JobStatus:
    state: NodeState
    job: QueuedJob | None
    # Why Slurm could not be asked. The state then rests on the files alone.
    doubt: ControllerError | None


class Batch:
    def __init__(self, login: Login, folder: str) -> None:
        self.login = login
        self._system: BatchSystem = Slurm(login)
        is_in_home = folder.startswith("~/")
        self.folder = folder = login.call("variable", "HOME").decode() + folder[1:] if is_in_home else folder
        self.current = f"{folder}/{layout.CURRENT}"
        self._name = folder.rpartition("/")[2]
        self._made_at = time.monotonic()
        self._asked: tuple[float, list[QueuedJob]] | None = None

    def start(self, request: JobRequest, plans: Mapping[str, NodePlan], tls: Mapping[str, str]) -> str:
        """Returns the job's id once it is in the queue. One that an interrupted `up` left is adopted."""
        wanted = [request.model_dump(), {role: plan.to_dict() for role, plan in plans.items()}, tls]
        digest = hashlib.sha256(json.dumps(wanted, sort_keys=True).encode()).hexdigest()
        seen = self.look_for_certain()
        is_whole = not (seen.state.ending or self.has_lost_a_node(seen.job))
        if seen.job and is_whole and self.files(layout.DIGEST).get(layout.DIGEST) == digest:
            self._write(self.current, {layout.JOB_ID: seen.job.id})
            return seen.job.id
        self.stop()
        run = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"
        place = f"{self.folder}/runs/{run}"
        options = [*self._fair_share(request), *request.options, f"--job-name={self._name}"]
        options += [f"--chdir={place}", f"--output={place}/{layout.OUTPUT}"]
        python_folder = "" if self.login.host else str(Path(sys.executable).parent)
        arguments = [place, request.gres, request.interface or "", python_folder]
        command = [*options, f"{place}/job.sh", *arguments]
        self.login.call("make_folder", self.folder)
        notes = {
            layout.DIGEST: digest,
            layout.SITE: self.site_name(),
            layout.COMMAND: shlex.join([*SBATCH, *command]) + "\n",
        }
        self._write(place, _run_files(place, request, plans, tls) | notes)
        self.login.call("make_current", self.folder, run)
        self._asked = None
        job = self._system.submit(command)
        self._write(place, {layout.JOB_ID: job})
        return job

    def update(self, plans: Mapping[str, NodePlan]) -> None:
        texts = _plan_files(plans)
        self._write(self.current, texts)
        wanted = {hashlib.sha256(text.encode()).hexdigest() for text in texts.values()}

        def taken_up() -> bool:
            if self.look().state.ending:
                return True
            return set(self.files(f"nodes/*/{layout.PLAN_IN_USE}").values()) <= wanted

        wait_until(taken_up, "The nodes did not take up the new settings", _PLAN_SECONDS)

    def stop(self, ending: StopReason | None = None) -> None:
        """Returns once the job has left the queue."""
        if not (jobs := self._placed_jobs()):
            return
        state = self.look().state
        with suppress(CommandError):  # A full disk must not keep the job running.
            if (ending or state.has_work) and not state.ending:
                verdict = replace(state, ready=False, ending=ending or REPLACED, ended_at=time.time())
                self._write(self.current, {layout.VERDICT: json.dumps(asdict(verdict))})
            if state.has_work:
                wait_for_head(self._live_head, pause=0.3)
        try:
            self._system.cancel(jobs)
        except CommandError as error:
            if self._placed_jobs():
                raise ClusterError(f"Slurm did not cancel job {', '.join(jobs)}: {error}") from None
        cancelled_at = time.monotonic()

        def has_ended() -> bool:
            left = self._placed_jobs()
            if left and time.monotonic() - cancelled_at > _COMPLETING_SECONDS:
                if any(job.state != "COMPLETING" for job in self._jobs() if job.id in left):
                    return False
                # A hung disk or GPU keeps it so until an admin steps in, and a new job need not wait.
                log.warning("Job %s is cancelled, but Slurm still shows it as completing.", ", ".join(left))
                return True
            return not left

        wait_until(has_ended, f"Job {', '.join(jobs)} did not end", _END_SECONDS)

    def submitted_options(self) -> list[str]:
        """The `options` of the current run's request, out of its sbatch command. Empty with no run."""
        words = shlex.split(self.files(layout.COMMAND).get(layout.COMMAND, ""))
        options = takewhile(lambda word: word != f"--job-name={self._name}", words[len(SBATCH) :])
        # Leading options for CPUs and memory are the fair share. A request's own come later.
        return list(dropwhile(lambda word: word.startswith(("--cpus-per-task=", "--mem=")), options))

    def has_lost_a_node(self, job: QueuedJob | None) -> bool:
        """Slurm never gives a job another."""
        asked = [each for each in self.submitted_options() if each.startswith("--nodes=")]
        return bool(job and job.state == "RUNNING" and asked and f"--nodes={job.nodes}" not in asked)

    def site_name(self) -> str:
        return self.login.call("site_name").decode().strip()

    def look(self) -> JobStatus:
        doubt, job = None, None
        try:  # Asked first: a job that has left has written all that it will.
            job = max(self._jobs(), key=lambda each: int(each.id), default=None)
        except ControllerError as error:
            doubt = error
        names = (layout.JOB_ID, layout.VERDICT, layout.OUTPUT)
        files = self.files(*names, HEAD_STATE)
        if job and job.has_ended and files.get(layout.JOB_ID, "").strip() != job.id:
            job = None  # An earlier run's.
        has_left = not doubt and (not job or job.has_ended)
        if find_ending(files, job, has_left):
            files = self.files(*names, f"nodes/*/{layout.STATE}")
        state = (
            NodeState.from_dict(json.loads(files[HEAD_STATE])) if HEAD_STATE in files else NodeState(0, 0, "")
        )
        if not files and has_left:
            state = replace(state, ending=StopReason("requested", "no Slurm job was submitted for it"))
        elif ending := find_ending(files, job, has_left):
            ended_at = state.ended_at or (job.ends_at if job and has_left else None)
            state = replace(state, ready=False, ending=ending, ended_at=ended_at)
        return JobStatus(state, job, doubt)

    def look_for_certain(self) -> JobStatus:
        self._asked = None
        seen = self.look()
        if seen.doubt:
            raise ControllerError(
                f"{seen.doubt}\nThe job may well be running, and was left alone. Try again later."
            )
        return seen

    def files(self, *patterns: str, folder: str | None = None, what: str = "ends") -> dict[str, str]:
        parts = (
            self.login.call("each_file", what, folder or self.current, *patterns)
            .decode(errors="replace")
            .split("\0")
        )
        # On NFS, a file that is being replaced may read as empty.
        return {name: text for name, text in zip(parts[::2], parts[1::2], strict=False) if text}

    def _jobs(self) -> list[QueuedJob]:
        least, most = _QUEUE_CACHE_SECONDS
        keep = min(most, least + (time.monotonic() - self._made_at) / 20)
        if not self._asked or time.monotonic() - self._asked[0] > keep:
            jobs = self._system.jobs(self._name)
            self._asked = time.monotonic(), jobs
        return self._asked[1]

    def _live_head(self) -> NodeState | None:
        seen = self.look()
        return seen.state if seen.job and seen.job.state == "RUNNING" else None

    def _placed_jobs(self) -> list[str]:
        self._asked = None
        return [job.id for job in self._jobs() if not job.has_ended]

    def _fair_share(self, request: JobRequest) -> list[str]:
        """A site with rules of its own about CPUs and memory gets its own defaults."""
        options = request.fair_share(self._system.partitions())
        is_refused = options and self._system.check([*options, *request.options])
        if is_refused and not self._system.check(request.options):
            log.warning("Slurm refused %s, so its defaults apply. Set daskup:slurm.cpus and memory.", options)
            return []
        return options

    def _write(self, folder: str, files: Mapping[str, str | bytes]) -> None:
        arguments = []
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            arguments += [f"{folder}/{name}", base64.b64encode(data).decode()]
        self.login.call("write", *arguments)


def _run_files(
    place: str, request: JobRequest, plans: Mapping[str, NodePlan], tls: Mapping[str, str]
) -> dict[str, str | bytes]:
    for_clients = fill_in(without_node_modules(plans["node"].dask), {"folder": place})
    del for_clients["scheduler-address"]
    return {
        "job.sh": (_JOB_SOURCES / "job.sh").read_bytes(),
        **{f"setup/{number:03}": f"{entry}\n" for number, entry in enumerate(request.setup, start=1)},
        layout.AGENT: build_archive(),
        layout.LAUNCHER: build_program(_LAUNCHER_SOURCES, "daskup.backends.slurm.job"),
        layout.CLIENT_CONFIG: yaml.safe_dump(for_clients),
        **_plan_files(plans),
        **{f"tls/{name}": content for name, content in tls.items()},
    }


def _plan_files(plans: Mapping[str, NodePlan]) -> dict[str, str]:
    return {
        layout.plan_file(role): json.dumps(plan.to_dict(), sort_keys=True) for role, plan in plans.items()
    }
