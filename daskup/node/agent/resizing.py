"""Has the target provide the nodes that the head asks for. It also runs on a machine's own Python."""

import logging
import math
import time
from contextlib import suppress
from typing import Protocol

from ..folder import NodeFolder
from ..state import Size

log = logging.getLogger(__name__)

FOLLOW_SECONDS = 0.5
_LOOK_SECONDS = 5


class Resizer(Protocol):
    """The target, as the head's host sees it. A method raises OSError if the target refuses."""

    def resize(self, size: Size) -> bool:
        """End the released nodes, and then any others that are too many, but none that is kept. Ask for those
        that are missing. It waits for no node, and returns False if it must be called again to finish.
        """

    def look_after(self, size: Size) -> str:
        """Say what keeps the missing nodes from joining, if anything is known. It may try other machines."""


class SizeFollower:
    """It acts on changes alone, so that it does not undo a stop, or start failing nodes without a pause."""

    def __init__(self, folder: NodeFolder, resizer: Resizer) -> None:
        self._folder, self._resizer = folder, resizer
        self._done: Size | None = None
        self._looked_at = self._refused_at = -math.inf
        self._obstacle: str | None = None

    def step(self) -> None:
        state, now = self._folder.read_state(), time.monotonic()
        if not state or state.ending or not (size := state.size) or now - self._refused_at < _LOOK_SECONDS:
            return
        try:
            if self._is_new(size):
                self._done = size if self._resizer.resize(size) else None
                self._say("")
            elif len(size.kept) >= size.nodes:
                self._say("")
            elif now - self._looked_at > _LOOK_SECONDS:
                self._looked_at = now
                self._say(self._resizer.look_after(size))
        except OSError as error:
            self._refused_at = time.monotonic()
            self._say(f"The target refused: {error}")

    def _is_new(self, size: Size) -> bool:
        done = self._done
        if not done or (size.nodes, size.attempt) != (done.nodes, done.attempt):
            return True
        return not set(size.released) <= set(done.released)

    def _say(self, obstacle: str) -> None:
        if obstacle == self._obstacle:
            return
        if obstacle:
            log.warning("Nodes are missing. %s", obstacle)
        with suppress(OSError):
            # The agent may be another user, and a task may have left a link under either name.
            (draft := self._folder.growth_obstacle.with_suffix(".new")).unlink(missing_ok=True)
            with draft.open("x") as file:
                file.write(obstacle)
            draft.replace(self._folder.growth_obstacle)
            self._obstacle = obstacle
