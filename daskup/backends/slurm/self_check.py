"""The slurm target's part of `daskup self-check`."""

from daskup.backends.batch.self_check import self_check_on
from daskup.backends.slurm.queue import Slurm

SELF_CHECK = self_check_on(Slurm)
