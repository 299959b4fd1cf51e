"""Prepares a scheduler, and each worker that joins it, for training."""

from distributed import Scheduler, Worker, WorkerPlugin
from distributed.diagnostics.plugin import SchedulerPlugin
from distributed.protocol.pickle import dumps
from distributed.utils import get_ip

from .lone_fits import skip_lone_collectives, skip_lone_tracker
from .nccl import confine_nccl
from .progress import print_rounds_on_workers
from .tracker import confine_tracker


class Training(SchedulerPlugin):
    name = "daskup-training"

    def __init__(self, scheduler: Scheduler) -> None:
        confine_tracker(scheduler)
        skip_lone_tracker()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        # The scheduler is the root of cuML's NCCL.
        confine_nccl(get_ip(scheduler.workers[worker].host))
        # The new worker gets the plugins that stand here.
        scheduler.worker_plugins[self.name] = dumps(_TrainingWorker())


class _TrainingWorker(WorkerPlugin):
    name = Training.name

    def setup(self, worker: Worker) -> None:
        confine_nccl(worker.ip)
        skip_lone_collectives()
        print_rounds_on_workers()
