"""Packs a folder of code for the head."""

import io
import os
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from pathspec import GitIgnoreSpec

from daskup.errors import UsageError

# The scheduler holds a copy for workers that join later.
MOST_BYTES = 50 * 10**6
_MOST_FILES = 20_000
_IGNORE_FILES = (".gitignore", ".daskupignore")
_ALWAYS_LEFT_OUT = GitIgnoreSpec.from_lines([".git", "__pycache__/", ".ipynb_checkpoints/", ".*_cache/"])
Rules = Sequence[tuple[Path, GitIgnoreSpec]]


def pack_folder(folder: Path, script: Path) -> bytes:
    """Leaves out virtual environments, and what the ignore files name. Never the script."""
    try:
        files = sorted({script, *islice(_walk(folder, _rules_from_above(folder), set()), _MOST_FILES + 1)})
        if len(files) > _MOST_FILES:
            raise UsageError(
                f"The folder {folder} holds over {_MOST_FILES:,} files. Name a smaller one, or list what "
                "the script does not need in a .daskupignore file."
            )
        sizes = {path: path.stat().st_size for path in files}
        if (total := sum(sizes.values())) > MOST_BYTES:
            largest = sorted(sizes, key=lambda path: -sizes[path])[:3]
            named = ", ".join(f"{path.relative_to(folder)} ({sizes[path] / 1e6:.0f} MB)" for path in largest)
            raise UsageError(
                f"The folder {folder} holds {total / 1e6:.0f} MB, and at most {MOST_BYTES / 1e6:.0f} MB are "
                f"sent. The largest: {named}. Name data in a .daskupignore file, and read it from a bucket."
            )
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for path in files:
                archive.write(path, path.relative_to(folder))
        return buffer.getvalue()
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _rules_from_above(folder: Path) -> Rules:
    """A repository's rules hold in its subfolders too, unless they leave out this very folder."""
    rules: list[tuple[Path, GitIgnoreSpec]] = []
    if not (folder / ".git").exists():
        for parent in folder.parents:
            rules.insert(0, (parent, _spec_in(parent)))
            if (parent / ".git").exists():
                return [] if _is_ignored(folder, rules) else rules
    return []


def _walk(folder: Path, rules: Rules, above: set[Path]) -> Iterator[Path]:
    if folder.resolve() in above:  # A link back up.
        return
    rules = [*rules, (folder, _spec_in(folder))]
    for path in folder.iterdir():
        if _ALWAYS_LEFT_OUT.match_file(_as_pattern_sees(path, folder)):
            continue
        if path.is_file() and not _is_ignored(path, rules):
            yield path
        elif path.is_dir() and not any(os.path.lexists(path / sign) for sign in ("pyvenv.cfg", "conda-meta")):
            yield path  # Even if ignored, as a folder for results often is.
            if not _is_ignored(path, rules):
                yield from _walk(path, rules, {*above, folder.resolve()})


def _spec_in(folder: Path) -> GitIgnoreSpec:
    files = filter(Path.is_file, (folder / name for name in _IGNORE_FILES))
    return GitIgnoreSpec.from_lines(
        line for file in files for line in file.read_text(errors="replace").splitlines()
    )


def _is_ignored(path: Path, rules: Rules) -> bool:
    verdicts = (spec.check_file(_as_pattern_sees(path, base)).include for base, spec in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _as_pattern_sees(path: Path, base: Path) -> str:
    return path.relative_to(base).as_posix() + ("/" if path.is_dir() else "")
