"""Shows a terminal that a command is still at work."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 2


@contextmanager
def spinner(text: str) -> Iterator[None]:
    """A short wait shows nothing, and so does not pay for the import."""
    is_over = threading.Event()

    def show() -> None:
        if sys.stderr.isatty() and not is_over.wait(_QUIET_SECONDS):
            from rich.console import Console
            from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

            columns = SpinnerColumn(), text, TimeElapsedColumn()
            with Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            ) as shown:
                shown.add_task(text, total=None)
                is_over.wait()

    (thread := threading.Thread(target=show, daemon=True)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
