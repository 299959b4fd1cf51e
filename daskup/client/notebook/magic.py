"""`%%daskup` and `%daskup`."""

import atexit
import shlex
import sys
from argparse import Namespace

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic_arguments import MagicArgumentParser

from daskup.client.gateway_clusters import cluster_for_later
from daskup.client.locate import Outputs, find_connection
from daskup.client.notebook.cells import CellResult, HeadShell, ShellGoneError
from daskup.errors import DaskupError, UsageError
from daskup.record import Connection

Source = tuple[str | None, Outputs | None]
_PARSER = MagicArgumentParser(prog="%%daskup")
_PARSER.add_argument("--stack", "-s", metavar="NAME")
_PARSER.add_argument("--outputs", metavar="FILE")
_PARSER.add_argument("--restart", action="store_true")


class Notebook:
    """Keeps one shell on the head of each cluster that the notebook's cells name."""

    def __init__(self) -> None:
        # The cluster that cells go to, and whether a cell has named it.
        self._source: Source = (None, None)
        self._is_named = False
        self._connection: Connection | None = None
        self._shells: dict[str, HeadShell] = {}

    def daskup(self, line: str, cell: str | None = None) -> CellResult | None:
        """Run this cell on the head of a daskup cluster, where its variables stay for later cells.

        %%daskup [--stack NAME | --outputs FILE] [--restart]

        Later cells go to the same cluster. `%daskup` with these options only chooses it.
        --restart forgets the variables, and frees their memory.
        """
        try:
            return self._run(_parse(line), cell)
        except DaskupError as error:
            # The message stands on its own, and daskup's frames would bury it.
            said = f"{type(error).__name__}: {error}"
            vars(error)["_render_traceback_"] = lambda: [said]
            raise

    def close(self) -> None:
        while self._shells:
            self._shells.popitem()[1].close()

    def _run(self, options: Namespace, cell: str | None) -> CellResult | None:
        connection = self._choose(options)
        key = connection.credentials.authority
        if options.restart and key in self._shells:
            self._shells.pop(key).close()
        if cell is None:
            return None
        try:
            if key not in self._shells:
                self._shells[key] = HeadShell(connection)
            return self._shells[key].run(cell)
        except DaskupError as error:
            if isinstance(error, ShellGoneError):
                self._shells.pop(key).close()
            # The stack may have been made anew.
            self._connection = None
            raise

    def _choose(self, options: Namespace) -> Connection:
        is_named = bool(options.stack or options.outputs)
        source: Source = options.stack, options.outputs
        if not is_named:
            source = (not self._is_named and _of_open_client()) or self._source
        if options.restart or source != self._source or self._connection is None:
            self._connection = cluster_for_later(find_connection(*source))
        self._source, self._is_named = source, self._is_named or is_named
        return self._connection


def _parse(line: str) -> Namespace:
    try:
        options: Namespace = _PARSER.parse_args(shlex.split(line, comments=True))
    except ValueError as error:
        raise UsageError(f"Cannot read the options `{line}`: {error}.") from None
    return options


def _of_open_client() -> Source | None:
    """If the notebook has called `daskup.connect`, its cells go to that cluster."""
    if "distributed" not in sys.modules:
        return None
    try:
        return getattr(sys.modules["distributed"].default_client(), "daskup_source", None)
    except ValueError:
        return None


def register(shell: InteractiveShell) -> None:
    notebook = Notebook()
    shell.register_magic_function(notebook.daskup, "line_cell", "daskup")
    atexit.register(notebook.close)
