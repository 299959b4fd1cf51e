"""Packs this package as a zip that is both the agent and the scheduler's preload."""

import hashlib
import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

from .spec import PACKAGE_IN_ZIP


def build_archive() -> bytes:
    """The same sources give the same bytes."""
    package = Path(__file__).parent
    sources = sorted(package.rglob("*.py"))
    files = {
        f"{PACKAGE_IN_ZIP}/{path.relative_to(package).as_posix()}": path.read_bytes() for path in sources
    }
    return _zip_of(files, PACKAGE_IN_ZIP)


def archive_digest() -> str:
    return hashlib.sha256(build_archive()).hexdigest()[:16]


def build_program(patterns: Sequence[str], main_module: str) -> bytes:
    """Some of daskup's modules under their own names. Their packages are empty, so nothing else is needed."""
    root = Path(__file__).parents[1]
    sources = {path.relative_to(root.parent): path for each in patterns for path in sorted(root.glob(each))}
    packages = sorted({package for name in sources for package in name.parents[:-1]})
    files = {(package / "__init__.py").as_posix(): b"" for package in packages}
    return _zip_of(
        files | {name.as_posix(): path.read_bytes() for name, path in sources.items()}, main_module
    )


def _zip_of(files: dict[str, bytes], main_module: str) -> bytes:
    launcher = f"import runpy\n\nrunpy.run_module({main_module!r}, run_name='__main__')\n"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in (files | {"__main__.py": launcher.encode()}).items():
            archive.writestr(
                zipfile.ZipInfo(name), content
            )  # Not compressed, as zlib's builds differ in their bytes.
    return buffer.getvalue()
