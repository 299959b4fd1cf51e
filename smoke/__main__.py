"""`python -m smoke` is `daskup smoke`."""

from daskup.cli import smoke

smoke(prog_name="python -m smoke")
