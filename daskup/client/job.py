"""One script running on the head."""

import os
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from daskup.client.session import Session
from daskup.errors import ClusterError

# Takes "stdout" or "stderr", and what the script wrote there.
Sink = Callable[[str, bytes], object]

_UPLOAD_CHUNK = 2**20
_GRACE_SECONDS = 5


class Job:
    def __init__(self, session: Session, sink: Sink) -> None:
        self.id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"
        self.returncode: int | None = None
        self._session = session
        self._sink = sink
        self._offsets = {"stdout": 0, "stderr": 0}

    def run(
        self,
        files: Mapping[str, bytes],
        script: str,
        arguments: Sequence[str] = (),
        cwd: str | None = None,
        timeout: float | None = None,
    ) -> int:
        """Follow the script to its end. Ctrl-C, a TimeoutError and a failing sink all end it first."""
        for name, content in files.items():
            for offset in range(0, len(content) or 1, _UPLOAD_CHUNK):
                data = content[offset : offset + _UPLOAD_CHUNK]
                self._session.call("upload", job=self.id, name=name, offset=offset, data=data)
        try:
            encoded = list(map(os.fsencode, arguments))
            self._session.call(
                "start", job=self.id, script=script, arguments=encoded, cwd=cwd and os.fsencode(cwd)
            )
            return self._follow(timeout)
        except ClusterError:
            raise
        except BaseException as error:
            if isinstance(error, BrokenPipeError):  # As with `| head`, whose user wants no last words.
                self._sink = lambda *_: None
            with suppress(ClusterError):
                self._end()
            raise

    def _follow(self, timeout: float | None) -> int:
        deadline = None if timeout is None else time.monotonic() + timeout
        while self.returncode is None:
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError(f"the script did not finish in {timeout:g} s")
            reply = self._session.call("read", job=self.id, offsets=self._offsets, wait=0.5)
            self.returncode = reply["returncode"]
            for stream in self._offsets:
                if reply[stream]:
                    self._offsets[stream] += len(reply[stream])
                    self._sink(stream, reply[stream])
        return self.returncode

    def _end(self) -> None:
        """Interrupt, so that the script can clean up. Kill if it lingers, or on a second Ctrl-C."""
        with suppress(OSError, KeyboardInterrupt):
            self._session.call("signal", job=self.id, name="SIGINT")
            self._follow(_GRACE_SECONDS)
        if self.returncode is None:
            self._session.call("signal", job=self.id, name="SIGKILL")
