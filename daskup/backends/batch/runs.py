"""Submits, changes and cancels a cluster's job. It is found by its name, which no other job has."""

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
from pathlib import Path

import yaml

from daskup.backends.batch import layout
from daskup.backends.batch.request import JobRequest
from daskup.backends.batch.stop_reasons import HEAD_STATE, find_ending
from daskup.backends.batch.system import BatchSystem, ControllerError, QueuedJob, number_of
from daskup.backends.shell.login import CommandError, script_of
from daskup.backends.shell.setup import setup_files
from daskup.backends.waiting import REPLACED, wait_for_head, wait_until
from daskup.errors import ClusterError
from daskup.node.archive import build_archive, build_program
from daskup.node.placeholders import fill_in
from daskup.node.spec import NodePlan
from daskup.node.state import NodeState, StopReason
from daskup.plan.config import without_node_modules

log = logging.getLogger(__name__)

_SHARED_SOURCES = (
    "errors.py",
    "program_variables.py",
    "node/**/*.py",
    "backends/batch/layout.py",
    "backends/batch/system.py",
    "backends/batch/job/*.py",
    "backends/shell/login.py",
    "backends/shell/network.py",
    "backends/shell/site.sh",
)
# Controllers are shared, so the longer someone watches, the longer an answer is used.
_QUEUE_CACHE_SECONDS = (2, 30)
_END_SECONDS = 300
_COMPLETING_SECONDS = 90
_PLAN_SECONDS = 180


@dataclass(frozen=True)
class JobStatus:
    state: NodeState
    job: QueuedJob | None
    # Why the batch system could not be asked. The state then rests on the files alone.
    doubt: ControllerError | None


class Batch:
    def __init__(self, system: BatchSystem, folder: str) -> None:
        self.system, self.login = system, system.login
        self.login.load(script_of(__name__, "runs.sh"))
        self.folder = folder = self.login.expand(folder)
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
            self.login.write(self.current, {layout.JOB_ID: seen.job.id})
            return seen.job.id
        self.stop()
        run = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"
        place = f"{self.folder}/runs/{run}"
        submission = request.submission(self.system, self._name, place)
        self.login.call("make_folder", self.folder)
        variables = {
            "section": self.system.section,
            "gpus": request.gpus,
            "interface": request.interface or "",
            "python_folder": "" if self.login.host else Path(sys.executable).parent,
            **submission.variables,
        }
        notes = {
            layout.DIGEST: digest,
            layout.SITE: self.system.site_name(),
            layout.FURTHER_COMMAND: json.dumps(submission.further),
            layout.COMMAND: shlex.join([*self.system.submit_command, *submission.first]) + "\n",
        }
        files = _run_files(type(self.system), place, plans, tls) | setup_files(request.setup, variables)
        self.login.write(place, files | notes)
        self.login.call("make_current", self.folder, run)
        self._asked = None
        job = self.system.submit(submission.first)
        self.login.write(place, {layout.JOB_ID: job})
        return job

    def update(self, plans: Mapping[str, NodePlan]) -> None:
        texts = _plan_files(plans)
        self.login.write(self.current, texts)
        wanted = {hashlib.sha256(text.encode()).hexdigest() for text in texts.values()}

        def taken_up() -> bool:
            if self.look().state.ending:
                return True
            return set(self.files(f"nodes/*/{layout.PLAN_IN_USE}").values()) <= wanted

        wait_until(taken_up, "The nodes did not take up the new settings", _PLAN_SECONDS)

    def stop(self, ending: StopReason | None = None) -> None:
        """Returns once the job has left the queue."""
        if not self.placed_jobs():
            return
        state = self.look().state
        with suppress(CommandError):  # A full disk must not keep the job running.
            if (ending or state.has_work) and not state.ending:
                verdict = replace(state, ready=False, ending=ending or REPLACED, ended_at=time.time())
                self.login.write(self.current, {layout.VERDICT: json.dumps(asdict(verdict))})
            if state.has_work:
                wait_for_head(self._live_head, pause=0.3)
        # The head may have submitted more meanwhile.
        jobs = [job.id for job in self.placed_jobs()]
        try:
            if jobs:
                self.system.cancel(jobs)
        except CommandError as error:
            if any(job.state != self.system.completing for job in self.placed_jobs()):
                raise ClusterError(
                    f"{self.system.name} did not cancel job {', '.join(jobs)}: {error}"
                ) from None
        cancelled_at = time.monotonic()

        def has_ended() -> bool:
            left = self.placed_jobs()
            if left and time.monotonic() - cancelled_at > _COMPLETING_SECONDS:
                if any(job.state != self.system.completing for job in left):
                    return False
                # A hung disk or GPU keeps it so until an admin steps in, and a new job need not wait.
                log.warning(
                    "Job %s is cancelled, but still shown as completing.", ", ".join(job.id for job in left)
                )
                return True
            return not left

        wait_until(has_ended, f"Job {', '.join(jobs)} did not end", _END_SECONDS)

    def command(self) -> list[str]:
        """The one that submitted the current run. Empty with no run."""
        return shlex.split(self.files(layout.COMMAND).get(layout.COMMAND, ""))

    def has_lost_a_node(self, job: QueuedJob | None) -> bool:
        return bool(job and self.system.has_lost_a_node(job, self.command()))

    def look(self) -> JobStatus:
        doubt, job = None, None
        try:  # Asked first: a job that has left has written all that it will.
            job = max(self._jobs(), key=lambda each: number_of(each.id), default=None)
        except ControllerError as error:
            doubt = error
        names = (layout.JOB_ID, layout.VERDICT, layout.output(self.system.section))
        files = self.files(*names, HEAD_STATE)
        if job and job.has_ended and files.get(layout.JOB_ID, "").strip() != job.id:
            job = None  # An earlier run's.
        has_left = not doubt and (not job or job.has_ended)
        if find_ending(type(self.system), files, job, has_left):
            files = self.files(*names, f"nodes/*/{layout.STATE}")
        state = (
            NodeState.from_dict(json.loads(files[HEAD_STATE])) if HEAD_STATE in files else NodeState(0, 0, "")
        )
        if not files and has_left:
            state = replace(
                state, ending=StopReason("requested", f"no {self.system.name} job was submitted for it")
            )
        elif ending := find_ending(type(self.system), files, job, has_left):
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

    def files(self, *patterns: str, what: str = "ends") -> dict[str, str]:
        return self.login.read(self.current, *patterns, what=what)

    def _jobs(self) -> list[QueuedJob]:
        least, most = _QUEUE_CACHE_SECONDS
        keep = min(most, least + (time.monotonic() - self._made_at) / 20)
        if not self._asked or time.monotonic() - self._asked[0] > keep:
            jobs = self.system.jobs(self._name)
            self._asked = time.monotonic(), jobs
        return self._asked[1]

    def _live_head(self) -> NodeState | None:
        seen = self.look()
        return seen.state if seen.job and seen.job.is_running else None

    def placed_jobs(self) -> list[QueuedJob]:
        """The first and the further ones, unless they have ended."""
        self._asked = None
        further = self.system.jobs(layout.further_name(self._name))
        return [job for job in (*self._jobs(), *further) if not job.has_ended]


def build_launcher(system: type[BatchSystem]) -> bytes:
    own = (f"backends/{system.section}/{name}" for name in ("allocation.py", "commands.sh", "queue.py"))
    return build_program((*_SHARED_SOURCES, *own), "daskup.backends.batch.job")


def _run_files(
    system: type[BatchSystem], place: str, plans: Mapping[str, NodePlan], tls: Mapping[str, str]
) -> dict[str, str | bytes]:
    for_clients = fill_in(without_node_modules(plans["node"].dask), {"folder": place})
    del for_clients["scheduler-address"]
    return {
        "job.sh": script_of(__name__, "job/job.sh"),
        "system.sh": script_of(system.__module__, "job.sh"),
        layout.AGENT: build_archive(),
        layout.LAUNCHER: build_launcher(system),
        layout.CLIENT_CONFIG: yaml.safe_dump(for_clients),
        **_plan_files(plans),
        **{f"tls/{name}": content for name, content in tls.items()},
    }


def _plan_files(plans: Mapping[str, NodePlan]) -> dict[str, str]:
    return {
        layout.plan_file(role): json.dumps(plan.to_dict(), sort_keys=True) for role, plan in plans.items()
    }
