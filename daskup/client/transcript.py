"""A script's output as text, in bounded memory."""

import codecs
import sys
from collections import deque

_MOST_CHARACTERS = 50 * 10**6
_CUT_NOTE = "[daskup: only the end of this output is here; `daskup attach` shows all of it]\n"


class Transcript:
    """Holds one stream, "stdout" or "stderr"."""

    def __init__(self, stream: str, echo: bool) -> None:
        self._echo_to = stream if echo else None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._pieces: deque[str] = deque()
        self._length = 0
        self._was_cut = False

    def add(self, data: bytes, final: bool = False) -> None:
        piece = self._decoder.decode(data, final)
        if self._echo_to:
            print(piece, end="", file=getattr(sys, self._echo_to), flush=True)
        self._pieces.append(piece)
        self._length += len(piece)
        while self._length - len(self._pieces[0]) >= _MOST_CHARACTERS:
            self._length -= len(self._pieces.popleft())
            self._was_cut = True

    def finish(self) -> str:
        self.add(b"", final=True)
        return "".join([_CUT_NOTE * self._was_cut, *self._pieces])
