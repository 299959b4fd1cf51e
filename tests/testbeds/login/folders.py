"""Which folders the cluster's user sees, given that Python or the checkout may lie where only root can go."""

import stat
import sys
from pathlib import Path

from daskup.client.pulumi_cli import find_pulumi
from tests.testbeds.commands import ROOT
from tests.testbeds.downloads import OTHER_PYTHON

_TEMPORARY = (Path("/tmp"), Path("/var/tmp"), Path("/dev/shm"))


def arrange(scratch):
    """The folders to cover with empty ones, and the trees to mount again at their own paths."""
    programs = [ROOT, Path(sys.prefix), Path(sys.base_prefix)]
    if OTHER_PYTHON.exists():
        programs.append(OTHER_PYTHON.resolve().parents[1])
    if pulumi := find_pulumi():
        programs += [Path(pulumi).parent, Path(pulumi).resolve().parent]
    needed = {scratch, *(tree.resolve() for tree in programs)}
    closed = {folder for tree in needed for folder in tree.parents if _closed(folder)}
    covered = _outermost({*_TEMPORARY, *closed})
    kept = [tree for tree in sorted(needed) if _closed(tree) or _inside(tree, covered)]
    return covered, kept


def _closed(folder):
    return not folder.stat().st_mode & stat.S_IXOTH


def _inside(path, folders):
    return any(folder in path.parents for folder in folders)


def _outermost(folders):
    return sorted(folder for folder in folders if not _inside(folder, folders))
