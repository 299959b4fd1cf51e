"""Recognizes an earlier run's parts in a fetched folder, where no record says who wrote them.

Programs name the parts of a result alike: they differ only in numbers, ids and partitions' values.
"""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from .entries import EARLIER, FOLDER, INPUT, UNSURE, WRITTEN, Entry, parents_of, root_of

_VARYING = re.compile(r"(?<==)[^/]*(?=/)|[0-9a-f]{8}(?:-?[0-9a-f]{4}){0,14}(?![0-9a-z])|[0-9]+")


def with_earlier_parts(entries: Sequence[Entry], fetch_paths: Sequence[str]) -> list[Entry]:
    """Marks what was there before the job, and is like a file that the job wrote in the same named folder."""

    def likeness(name: str, origin: str) -> set[tuple[str, str]]:
        roots = {root_of(path, name) or name for path in fetch_paths} - {name}
        shapes = {(root, _VARYING.sub("0", name.removeprefix(root))) for root in roots}
        if origin == UNSURE:  # It changed while another job ran, so the same type of file is sign enough.
            return {(root, PurePosixPath(shape).suffix) for root, shape in shapes}
        return shapes

    files = [each for each in entries if each.kind != FOLDER]
    doubtful = [each for each in files if each.origin in (INPUT, UNSURE)]
    written = [each.name for each in files if each.origin == WRITTEN]
    origins = {each.origin for each in doubtful}
    ours = {like for origin in origins for name in written for like in likeness(name, origin)}
    earlier = {each.name for each in doubtful if ours & likeness(each.name, each.origin)}
    needed = {parent for each in files if each.name not in earlier for parent in parents_of(each.name)}
    earlier |= {parent for name in earlier for parent in parents_of(name)} - needed
    return [each._replace(origin=EARLIER) if each.name in earlier else each for each in entries]
