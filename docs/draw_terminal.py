"""Draws the text on standard input as a terminal. usage: python docs/draw_terminal.py TITLE >FILE.svg"""

import io
import re
import sys

from rich.console import Console
from rich.text import Text


def draw(output: str, title: str) -> str:
    text = Text.from_ansi(output.rstrip())
    console = Console(record=True, file=io.StringIO(), width=max(map(len, text.plain.splitlines())))
    console.print(text)
    # With the reader's own font, the picture loads nothing from elsewhere.
    return re.sub(r"(?s)\s*(@font-face \{.*?\}|<!--.*?-->)", "", console.export_svg(title=title))


if __name__ == "__main__":
    sys.stdout.write(draw(sys.stdin.read(), sys.argv[1]))
