"""Packs this package as a zip that is both the agent and the scheduler's preload."""

import io
import zipfile
from pathlib import Path

from .spec import PACKAGE_IN_ZIP


def build_archive() -> bytes:
    """The same sources give the same bytes."""
    package = Path(__file__).parent
    files = {f"{PACKAGE_IN_ZIP}/{path.name}": path.read_bytes() for path in sorted(package.glob("*.py"))}
    return zip_of(files, PACKAGE_IN_ZIP)


def zip_of(files: dict[str, bytes], main_module: str) -> bytes:
    launcher = f"import runpy\n\nrunpy.run_module({main_module!r}, run_name='__main__')\n"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in (files | {"__main__.py": launcher.encode()}).items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
