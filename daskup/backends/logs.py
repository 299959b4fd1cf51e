"""Reading a node's logs, and then what is added to them."""

import re
from collections.abc import Iterator
from typing import Protocol

_BYTES_A_LINE = 1000
_MOST_AT_ONCE = 2**25
_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(,\d+)?")


class Logs(Protocol):
    def nodes(self) -> list[str]: ...

    def new_lines(self, node: str, backlog: int) -> list[str]:
        """The first time, the last `backlog` lines. After that, those written since."""


class LogFiles(Protocol):
    """The two methods of `FileStore` that reading logs takes."""

    def sizes(self) -> dict[str, int]: ...

    def read(self, name: str, offset: int, length: int) -> bytes: ...


class StoredLogs:
    """Files named like `head/scheduler.log`, merged by the times at the start of their lines."""

    def __init__(self, store: LogFiles) -> None:
        self._store = store
        self._offsets: dict[str, int] | None = None

    def nodes(self) -> list[str]:
        return sorted({name.partition("/")[0] for name in self._store.sizes()})

    def new_lines(self, node: str, backlog: int) -> list[str]:
        sizes = {name: size for name, size in self._store.sizes().items() if name.startswith(f"{node}/")}
        is_first, self._offsets = self._offsets is None, self._offsets or {}
        timed: list[tuple[str, str]] = []
        for name, size in sorted(sizes.items()):
            reach = min(_MOST_AT_ONCE, 2**16 + backlog * _BYTES_A_LINE)
            offset = max(0, size - reach) if is_first else self._offsets.get(name, 0)
            offset = offset if offset <= size else 0
            data = self._store.read(name, offset, min(size - offset, _MOST_AT_ONCE)) if size > offset else b""
            self._offsets[name] = offset + len(data)
            lines = data.decode(errors="replace").splitlines()[1 if is_first and offset else 0 :]
            timed += _with_times(name.partition("/")[2].removesuffix(".log"), lines)
        merged = [line for _, line in sorted(timed, key=lambda each: each[0])]
        return merged[max(0, len(merged) - backlog) :] if is_first else merged


def _with_times(process: str, lines: list[str]) -> Iterator[tuple[str, str]]:
    """A line with no time, as in a traceback, stays with the one above it. With none above, it comes last."""
    time = next((match[0] for match in map(_TIME.match, lines) if match), "9")
    for line in lines:
        time = match[0] if (match := _TIME.match(line)) else time
        yield time, f"{process:9} | {line}"
