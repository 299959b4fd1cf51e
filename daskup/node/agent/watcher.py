"""The agent's line to the scheduler."""

import logging
import threading
import time
from dataclasses import asdict
from typing import Any

from ..folder import NodeFolder
from ..state import StopReason
from ..wire import Channel, RefusedError, tls_context

log = logging.getLogger(__name__)


class SchedulerWatcher:
    """Polls in a thread, so that a blocked scheduler cannot hold up the time limits."""

    def __init__(self, folder: NodeFolder, address: str) -> None:
        self.interval = 0.1
        # What the head leaves with the scheduler, for `daskup status`.
        self.clocks: dict[str, float | None] | None = None
        self.last_error: str | None = "it was not tried yet"
        self._address = address
        self._context = tls_context(
            folder.certificate("ca").read_text(), folder.certificate("worker"), folder.key("worker")
        )
        self._latest: tuple[float, dict[str, Any]] | None = None
        threading.Thread(target=self._poll, daemon=True).start()

    def status(self, since: float) -> dict[str, Any] | None:
        """The newest status, if it was asked for after `since` on the monotonic clock."""
        latest = self._latest
        return latest[1] if latest and latest[0] >= since else None

    def tell(self, handler: str, ending: StopReason) -> bool:
        try:
            with Channel(self._address, self._context, timeout=3) as channel:
                channel.call(handler, ending=asdict(ending))
        except (OSError, RefusedError) as error:
            log.info("Could not tell the scheduler: %s", error)
            return False
        return True

    def _poll(self) -> None:
        while True:
            try:
                with Channel(self._address, self._context, timeout=30) as channel:
                    while True:
                        self._latest = (time.monotonic(), channel.call("status", clocks=self.clocks))
                        self.last_error = None
                        time.sleep(self.interval)
            except (OSError, RefusedError) as error:
                self.last_error = str(error)
                time.sleep(self.interval)
