"""A real Jupyter kernel, driven cell by cell."""

import re
import time

import nbformat
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient

from tests.testbeds.commands import ROOT, environment


class Kernel:
    def __init__(self, cwd, env=None):
        self.manager, self._client = start_new_kernel(cwd=str(cwd), env=environment(env))
        self.run("%load_ext daskup")

    def run(self, source, interrupt_on=None):
        """What the cell showed, of `stdout`, `stderr`, `result`, `displays` and `error`."""
        shown = {}

        def take(message):
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                shown[content["name"]] = shown.get(content["name"], "") + content["text"]
                if interrupt_on and interrupt_on in content["text"]:
                    self.manager.interrupt_kernel()
            elif kind == "execute_result":
                shown["result"] = content["data"]
            elif kind == "display_data":
                shown.setdefault("displays", []).append(content["data"])
            elif kind == "error":
                shown["error"] = (
                    content["ename"],
                    re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"])),
                )

        began = time.monotonic()
        self._client.execute_interactive(source, output_hook=take, timeout=120, stop_on_error=False)
        self.seconds = time.monotonic() - began
        return shown

    def close(self):
        self._client.stop_channels()
        self.manager.shutdown_kernel()


def execute_example(name, cwd, env):
    """The data of all its outputs, with printed text under `text/plain`."""
    notebook = nbformat.read(ROOT / "examples/notebooks" / name, as_version=4)
    NotebookClient(notebook, timeout=300).execute(cwd=str(cwd), env=environment(env))
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", [])]
    return [each.get("data") or {"text/plain": each["text"]} for each in outputs]


def assert_shows_totals(outputs, rows):
    (table,) = [each["text/html"] for each in outputs if "<table" in each.get("text/html", "")]
    assert re.findall(r"<td>(\d+)</td>", table) == [str(sum(range(shop, rows, 4))) for shop in range(4)]
