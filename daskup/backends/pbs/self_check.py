"""The pbs target's part of `daskup self-check`."""

from daskup.backends.batch.self_check import self_check_on
from daskup.backends.pbs.queue import Pbs

SELF_CHECK = self_check_on(Pbs)
