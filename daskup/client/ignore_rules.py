"""The rules in `.gitignore` and `.daskupignore` files."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pathspec import GitIgnoreSpec

from daskup.errors import UsageError

GITIGNORE, DASKUPIGNORE = ".gitignore", ".daskupignore"


@dataclass(frozen=True)
class Rules:
    """The rules from one kind of ignore file that apply in a folder, each with its file's folder."""

    file_name: str
    specs: tuple[tuple[str, GitIgnoreSpec], ...] = ()

    @classmethod
    def above(cls, folder: Path, file_name: str) -> Self:
        """Collect the repository's rules from the folders above. They never exclude `folder` itself."""
        top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
        rules = cls(file_name)
        for parent in reversed(folder.parents):
            rules = rules.entering(parent) if parent.is_relative_to(top) else rules
        if not rules.ignore(folder, is_folder=True):
            return rules
        # Git's rules end at an ignored folder, but other `.daskupignore` lines may protect secrets in it.
        return rules._sparing(folder) if file_name == DASKUPIGNORE else cls(file_name)

    def _sparing(self, folder: Path) -> Self:
        """Drop the lines that match the folder. Those that match at any depth still apply inside it."""
        specs = []
        for base, spec in self.specs:
            name = f"{folder}/".removeprefix(base)
            lines = [str(getattr(each, "pattern", "")) for each in spec.patterns]
            matching = [line for line in lines if GitIgnoreSpec.from_lines([line]).match_file(name)]
            floating = [line for line in matching if "/" not in line.removeprefix("**/").rstrip("/ ")]
            specs.append((base, GitIgnoreSpec.from_lines(line for line in lines if line not in matching)))
            specs.append((f"{folder}/", GitIgnoreSpec.from_lines(floating)))
        return type(self)(self.file_name, tuple(specs))

    def entering(self, folder: Path) -> Self:
        if not (file := folder / self.file_name).is_file():
            return self
        return type(self)(self.file_name, ((f"{folder}".rstrip("/") + "/", _read(file)), *self.specs))

    def deciding_line(self, path: Path, is_folder: bool) -> str:
        """Return the last line that matches the path, or an empty one."""
        for base, spec in self.specs:
            index = spec.check_file(f"{path}".removeprefix(base) + "/" * is_folder).index
            if index is not None:
                return str(getattr(list(spec.patterns)[index], "pattern", ""))
        return ""

    def ignore(self, path: Path, is_folder: bool) -> bool:
        return self.deciding_line(path, is_folder)[:1] not in ("", "!")


def asks_by_name(line: str, path: Path) -> bool:
    """Whether the line asks for this very path, and does not merely cover it, as `!data/` or `!*` would."""
    last_part = line[1:].rstrip().rstrip("/").rpartition("/")[2]
    return line.startswith("!") and re.sub(r"\\(.)", r"\1", last_part) == path.name


def line_for(name: str) -> str:
    """Return the line of an ignore file that names this path and no other."""
    return "/" + re.sub(r"([*?\[\\]| $)", r"\\\1", name)


def _read(file: Path) -> GitIgnoreSpec:
    content = file.read_bytes()
    try:
        # Editors on Windows add a byte-order mark, and PowerShell writes UTF-16.
        text = content.decode(json.detect_encoding(content), "surrogateescape")
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not text. Save it as UTF-8.") from None
    lines = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            GitIgnoreSpec.from_lines([line])
            lines.append(line)
        except (ValueError, re.error):
            # Git skips such a line, but in `.daskupignore` it may be meant to keep a file from being sent.
            if file.name == DASKUPIGNORE:
                raise UsageError(
                    f"Line {number} of {file}, {line!r}, is not a pattern. Correct it."
                ) from None
    return GitIgnoreSpec.from_lines(lines)
