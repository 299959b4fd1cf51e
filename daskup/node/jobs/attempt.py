"""One run of a job's script, from its place in the queue until its last process has been killed."""

import asyncio
import shutil
from collections.abc import Callable
from dataclasses import replace

from ..files.job_folder import JobFolder
from ..files.merge import FolderMerge
from ..processes import kill_job_processes
from .cluster import JobCluster, JobSite
from .options import JobEnvironment
from .query_relay import SOCKET_VARIABLE, QueryRelay
from .queue import JobQueue
from .script import Launch
from .script_process import ScriptProcess


class Attempt:
    def __init__(self, site: JobSite, queue: JobQueue, folder: JobFolder, relay: QueryRelay | None) -> None:
        self._site, self._queue, self._folder, self._relay = site, queue, folder, relay
        self._job = folder.path.name
        # These three are None until it has its turn, and the last two for a job on the standing workers.
        self.script: ScriptProcess | None = None
        self.cluster: JobCluster | None = None
        self.merge: FolderMerge | None = None
        self.notes: list[str] = []

    @property
    def mark(self) -> str:
        """Of its processes. Callers choose the jobs' ids, so another stack may have the same."""
        return self.cluster.id if self.cluster else f"{self._site.folder.path}:{self._job}"

    @property
    def is_running(self) -> bool:
        return bool(self.script and self.script.returncode is None)

    async def prepare(
        self, launch: Launch, own: JobEnvironment, workers: int, prepare_folder: Callable[[], object]
    ) -> Launch:
        """Waits for the script's process, and returns its launch. `prepare_folder` may block."""
        site = self._site
        if launch.is_isolated:
            self.cluster = await self._queue.wait_for_turn(self._job, own, workers)
        await asyncio.to_thread(prepare_folder)
        if self.cluster:
            self.merge = await asyncio.to_thread(FolderMerge, self._folder)
            launch = replace(launch, context=replace(launch.context, pipes=self.cluster.pipes))
            script = await self.cluster.enter(launch.context)
            self._queue.has_started(self._job)
        elif self._relay:
            with self._relay.process_end as theirs:
                env = {**own.applied_to(site.env), SOCKET_VARIABLE: str(theirs.fileno())}
                script = ScriptProcess(env, self.mark, pass_fds=[theirs.fileno()])
        else:
            script = ScriptProcess(own.applied_to(site.env), self.mark)
        self.script = script
        return launch

    def obstacle(self) -> str | None:
        """Why the script cannot go on. It completes "The script was killed, as ..."."""
        if self.cluster and self._queue.deadlocked_job() == self._job:
            return (
                "it and older jobs each waited for GPU memory that the others could not spill. "
                "Run it again once they have ended."
            )
        if self.cluster and self.cluster.report.get("is_fit_stuck"):
            return str(self.cluster.report["lost_fit"])
        return self.cluster.failure if self.cluster else None

    async def end(self, returncode: int) -> int:
        """Ends its processes. Returns its status, which is 1 if only its files are not to be trusted."""
        cluster, site = self.cluster, self._site
        if returncode and cluster and self.script and (ending := cluster.scheduler_ending):
            self.notes.append(f"Before the script failed, {ending}")
        report = cluster.report if returncode and cluster else {}
        if (loss := report.get("lost_fit") or report.get("stranded")) and not report.get("is_fit_stuck"):
            self.notes.append(f"Before the script failed, {loss}")
        failed_before = cluster and cluster.failure
        if cluster:
            await cluster.close()
        elif self.script:
            await asyncio.to_thread(kill_job_processes, self.mark)
            self.script.close()
        if self._relay:
            self._relay.close()
        await asyncio.to_thread(shutil.rmtree, site.folder.script_scratch(self._job), ignore_errors=True)
        if cluster and cluster.lost_nodes:
            self.notes.append(
                f"Node {', '.join(cluster.lost_nodes)} was lost as the job ended. The files of its "
                "finished tasks are here, but the last of what they printed may not be."
            )
        if any(
            mark.startswith(self.mark) for node in site.nodes.reports.values() for mark in node.killed_marks
        ):
            self.notes.append("A process of the job was killed, as its node's memory was nearly full.")
        trouble = await asyncio.to_thread(self.merge.finish) if self.merge else None
        if cluster and self.script and not failed_before and (failure := cluster.failure):
            trouble = f"The job failed, as {failure}"
        self._queue.leave(self._job)
        self.notes += filter(None, [trouble])
        return returncode or int(bool(trouble))
