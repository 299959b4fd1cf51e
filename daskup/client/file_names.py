"""Formats file names for messages."""

import os
from collections.abc import Sequence


def shown(name: str | os.PathLike[str]) -> str:
    """Return the name on one line, printable even if it is not UTF-8."""
    text = os.fsencode(name).decode(errors="backslashreplace")
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def listed(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shown, names[:most])) + more
