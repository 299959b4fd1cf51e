"""One job on the head: its packages, its attempts and its limits."""

import asyncio
import logging
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path

from ..clocks import format_duration
from ..deadlines import NOTICE_SECONDS
from ..files.first_state import FirstState
from ..files.job_folder import NOTEBOOK, STREAMS, JobFolder, JobRecord
from ..gpu.peaks import take_peak
from ..packages.build import REFUSED, BuildError, Request
from ..processes import describe_exit
from .attempt import Attempt
from .cluster import JobSite, StartError
from .masking import Mask
from .options import LIMIT_STATUS, MAX_COST, TIMEOUT
from .output import OutputFile, cut_output, is_too_large
from .piped_input import InputError, JobInput
from .query_relay import QueryRelay
from .queue import JobQueue
from .request import JobOrder
from .script import LAUNCH_FILE
from .script_process import ScriptProcess

log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.25
_MOST_PAUSE_SECONDS = 60


class JobRun:
    def __init__(
        self, site: JobSite, queue: JobQueue, record: JobRecord, order: JobOrder, relay: QueryRelay | None
    ) -> None:
        self._site, self._queue = site, queue
        self._launch, self._environment, self._packages = order.launch, order.environment, order.packages
        self.record, self.limits = record, order.limits
        self.folder = folder = JobFolder(Path(order.launch.context.folder).parent, record.id)
        self.input = JobInput(folder.path / "input") if order.has_input else None
        # Only the process behind `daskup.collect` has one.
        self.relay = relay
        self.output = {stream: OutputFile(folder.path / stream) for stream in STREAMS}
        # The latest.
        self.attempt = Attempt(site, queue, folder, relay)
        # Of a notebook: the number of the last cell that it was sent.
        self.cells = 0
        # How much of the output of each start of workers on another node has arrived, by stream.
        self.forwarded: dict[tuple[str, str], int] = {}
        self._mask = Mask(order.environment.secret_values)
        self._first_state = FirstState(folder.files, site.folder.scratch / f"first-{record.id}")
        self._held = AsyncExitStack()
        self._waits_for: str | None = None
        self._beginning: asyncio.Future[None] | None = None
        self._early_signal: int | None = None
        self._is_interrupted = False
        self._may_retry = True
        self._metered_at = self._limited_at = 0.0

    @property
    def script(self) -> ScriptProcess | None:
        return self.attempt.script

    @property
    def is_isolated(self) -> bool:
        return self._launch.is_isolated

    @property
    def is_alive(self) -> bool:
        return self.attempt.is_running and not self.record.cancelled

    @property
    def is_busy(self) -> bool:
        """A process that waits for its next cell or query must not keep the cluster up."""
        if self.relay:
            return self.relay.is_busy
        return self.record.kind != NOTEBOOK or not self.script or self.folder.cell.exists()

    @property
    def has_output(self) -> bool:
        """A script that may start again takes back what it has printed."""
        return self.script.is_settled if self.script else self.record.attempts > 0

    @property
    def waits_for(self) -> str | None:
        return self._waits_for or self._queue.waiting.get(self.record.id)

    async def run(self, store: Callable[[JobRecord], object]) -> JobRecord:
        """Returns the ended job's record. `store` gets one whenever its script has begun."""
        async with self._held:
            self._held.push_async_callback(asyncio.to_thread, self._clear_up)
            while (returncode := await self._try(store)) and self._has_retry():
                failure = f"Attempt {self.record.attempts} of {self.limits.retries + 1} failed: the script"
                self._say([*self.attempt.notes, f"{failure} {describe_exit(returncode)}. It starts again."])
                self.attempt = Attempt(self._site, self._queue, self.folder, self.relay)
        status = None if self._is_interrupted else LIMIT_STATUS if self.record.limit else returncode
        note = self._mask.text("\n".join(self.attempt.notes)) or None
        return replace(self.record, ended_at=time.time(), returncode=status, note=note)

    def signal(self, number: int) -> None:
        """A job whose script has not begun ends as if the script had died of it."""
        if self.script:
            # A query on a GPU heeds no other signal, and has nothing to clean up.
            self.script.signal(signal.SIGKILL if self.relay else number)
        elif not self._early_signal:
            self._early_signal = number
            if self._beginning:
                self._beginning.cancel()

    def interrupt(self, reason: str) -> None:
        """The cluster stops for that reason. Unless its script has ended already, the job gets no status."""
        self._may_retry = False
        # A second SIGINT would break into its `finally`.
        if (self.attempt.is_running or not self.script) and not (self.record.cancelled or self.record.limit):
            self._is_interrupted = True
            what = "was interrupted" if self.record.has_begun else "did not begin"
            self.attempt.notes.append(f"The cluster stopped because {reason}, so the job {what}.")
            self.signal(signal.SIGINT)

    def kill(self, note: str) -> None:
        if note not in self.attempt.notes:
            self.attempt.notes.append(note)
        self.signal(signal.SIGKILL)

    def end_notice(self) -> None:
        if self.attempt.is_running:
            self.kill(f"It was killed, as it had not ended {NOTICE_SECONDS} s later.")

    async def bound_output(self) -> None:
        # The folder may be on a slow shared disk. The cut itself blocks, so that no handler sees half of it.
        if self.has_output and await asyncio.to_thread(is_too_large, self.output.values()):
            cut_output(self.output.values(), self.attempt.mark)

    async def _try(self, store: Callable[[JobRecord], object]) -> int:
        attempt, number = self.attempt, self.record.attempts + 1
        try:
            returncode = await self._run_script(store)
        except (BuildError, StartError, OSError) as error:
            attempt.notes.append(f"The job could not start, because {error}")
            self._may_retry &= not (isinstance(error, BuildError) and error.status == REFUSED)
            self.record, returncode = replace(self.record, attempts=number), 1
        except Exception as error:  # Its processes must end all the same.
            log.exception("Job %s broke", self.record.id)
            attempt.notes.append(f"daskup broke: {error!r}")
            self._may_retry, returncode = False, 1
        self._waits_for = None
        returncode = await attempt.end(returncode)
        if attempt.cluster and self._site.has_gpus:
            own = await asyncio.to_thread(take_peak, self._site.folder, self.record.id)
            peak = max(self.record.peak_gpu_memory or 0, attempt.cluster.gpu_peak, own)
            self.record = replace(self.record, peak_gpu_memory=peak)
        return returncode

    def _has_retry(self) -> bool:
        record = self.record
        is_ended = record.cancelled or record.limit or self._early_signal or self._reached_limit()
        return self._may_retry and record.attempts <= self.limits.retries and not is_ended

    async def _run_script(self, store: Callable[[JobRecord], object]) -> int:
        if not self._early_signal:
            self._beginning = asyncio.ensure_future(self._begin(store))
            await asyncio.wait([self._beginning])
        if not self._beginning or self._beginning.cancelled():
            return -(self._early_signal or signal.SIGKILL)
        self._beginning.result()
        assert self.script
        helpers = [asyncio.ensure_future(each) for each in (self._feed(self.script), self._watch())]
        try:
            return await self.script.wait()
        finally:
            self._meter()
            for each in helpers:
                each.cancel()

    async def _begin(self, store: Callable[[JobRecord], object]) -> None:
        for stream in STREAMS:
            (self.folder.path / stream).touch()
        if self.record.attempts:
            self._waits_for = "its next attempt"
            await asyncio.sleep(min(_MOST_PAUSE_SECONDS, 2 ** (self.record.attempts - 1)))
        if self._packages:
            self._waits_for = "its packages, which the head installs"
            await self._install(self._packages)
        await self._wait_for_workers()
        self._waits_for = None
        prepare = self._first_state.restore if self.limits.retries else lambda: None
        launch = await self.attempt.prepare(self._launch, self._environment, self.limits.workers, prepare)
        record, self._metered_at = self.record, time.monotonic()
        if not record.has_begun:
            record = replace(record, queued_at=record.started_at, started_at=time.time(), has_begun=True)
        self.record = replace(record, attempts=record.attempts + 1)
        store(self.record)
        assert self.script
        self.script.begin(launch)

    async def _wait_for_workers(self) -> None:
        nodes, wanted, began = self._site.nodes, self.limits.workers, time.monotonic()
        while (joined := nodes.workers) < wanted:
            self._waits_for = f"{wanted} workers, of which {joined} {'has' if joined == 1 else 'have'} joined"
            if time.monotonic() - began > (limit := self._site.start_seconds()):
                raise StartError(
                    f"it waited for {format_duration(limit)} (startTimeout) for {self._waits_for}. "
                    "`daskup logs` may say why."
                )
            await asyncio.sleep(_WATCH_SECONDS)

    async def _install(self, request: Request) -> None:
        packages = await self._held.enter_async_context(
            self._site.packages.using(request, self._environment.variables)
        )
        self._packages = None
        if not packages.modules:
            return
        if not self.is_isolated:
            raise BuildError(
                f"the standing workers lack {', '.join(packages.modules[:5])}, which the script asks for. "
                "Leave out --shared, so that it gets workers of its own."
            )
        context = replace(self._launch.context, packages=str(packages.folder))
        self._launch = replace(self._launch, context=context)
        # A process that was started ahead of its job has loaded much the same modules as this one.
        if self._environment.variables or not sys.modules.keys().isdisjoint(packages.modules):
            self._environment = replace(self._environment, packages=packages.folder.name)

    async def _feed(self, script: ScriptProcess) -> None:
        if self.input:
            try:
                await self.input.feed(script)
            except (InputError, OSError) as error:
                self._may_retry = False
                self.kill(f"The script was killed, as {error}.")
        elif self.record.kind != NOTEBOOK:
            script.stdin.close()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            self._meter()
            if self.relay and self.relay.is_abandoned:
                self.record = replace(self.record, cancelled=True)
                return self.kill("The process was ended, as its caller had been silent for too long.")
            if obstacle := self.attempt.obstacle():
                return self.kill(f"The script was killed, as {obstacle}")
            if self.record.limit and time.monotonic() - self._limited_at > NOTICE_SECONDS:
                return self.end_notice()
            is_ending = self.record.limit or self._is_interrupted or not self.attempt.is_running
            if not is_ending and (reached := self._reached_limit()):
                self.record, self._limited_at = replace(self.record, limit=reached[0]), time.monotonic()
                self.attempt.notes.append(
                    f"The job was interrupted, as it had {reached[1]} (--{reached[0]})."
                )
                self.signal(signal.SIGINT)

    def _meter(self) -> None:
        now, record, price = time.monotonic(), self.record, self.limits.hourly_price
        passed, self._metered_at = now - self._metered_at, now
        nodes, cluster = self._site.nodes, self.attempt.cluster
        gpus = (cluster.workers if cluster else nodes.workers) * self._site.has_gpus
        self.record = replace(
            record,
            seconds=(record.seconds or 0) + passed,
            gpu_seconds=(record.gpu_seconds or 0) + passed * gpus,
            cost=None if price is None else (record.cost or 0) + price * nodes.price_factor * passed / 3600,
        )

    def _reached_limit(self) -> tuple[str, str] | None:
        """Its name, and words that complete "It had ..."."""
        record, limits = self.record, self.limits
        if limits.timeout is not None and (record.seconds or 0) >= limits.timeout:
            return TIMEOUT, f"run for {format_duration(limits.timeout)}"
        if limits.max_cost is not None and (record.cost or 0) >= limits.max_cost:
            return MAX_COST, f"cost ${limits.max_cost:g}"
        return None

    def _say(self, lines: list[str]) -> None:
        with suppress(OSError), (self.folder.path / "stderr").open("ab") as file:
            file.write(
                self._mask.text("".join(f"daskup: {each}\n" for each in lines)).encode(errors="replace")
            )

    def _clear_up(self) -> None:
        with suppress(OSError):
            Path(self.folder.path, LAUNCH_FILE).unlink(missing_ok=True)
            if self.input:
                self.input.discard()
        self._first_state.discard()
        for upload, _, _ in self._packages.sent if self._packages else ():
            shutil.rmtree(JobFolder(self.folder.path.parent, upload).path, ignore_errors=True)
