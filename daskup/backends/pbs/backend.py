"""The backend of the pbs target."""

from daskup.backends.batch.backend import BatchBackend
from daskup.backends.pbs.queue import Pbs
from daskup.backends.pbs.request import PbsRequest


class PbsBackend(BatchBackend):
    system, request = Pbs, PbsRequest
