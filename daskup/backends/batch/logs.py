"""The logs on the shared disk, as the login node sees them."""

import re
from typing import TYPE_CHECKING

from daskup.backends.batch import layout
from daskup.backends.shell.store import SiteStore

if TYPE_CHECKING:
    from daskup.backends.batch.runs import Batch


class RunLogs:
    """The logs of the latest run, under names such as `NODE/FILE`."""

    def __init__(self, batch: "Batch") -> None:
        self._batch = batch
        self._run = SiteStore(batch.login, batch.current)
        self._paths: dict[str, str] = {}

    def sizes(self) -> dict[str, int]:
        sizes, section = {}, self._batch.system.section
        output = layout.output(section)
        for path, size in self._batch.files(output, "nodes/*/logs/*.log", what="sizes").items():
            name = f"head/{section}.log" if path == output else re.sub(r"nodes/([^/]+)/logs/", r"\1/", path)
            sizes[name], self._paths[name] = int(size), path
        return sizes

    def read(self, name: str, offset: int, length: int) -> bytes:
        return self._run.read(self._paths[name], offset, length)
