"""Lets a new project require the daskup that wrote it, although no package index has daskup."""

import base64
import hashlib
import io
import json
import zipfile
from importlib import metadata
from pathlib import Path

import daskup


def requirement_for_this_daskup(extras: str) -> tuple[str, dict[str, bytes]]:
    """Return a line for requirements.txt, and the files that it refers to."""
    distribution = metadata.distribution("daskup")
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if (vcs := origin.get("vcs_info")) and not origin["url"].startswith("file:"):
        return f"daskup{extras} @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}", {}
    # A path on this machine would mean nothing in a colleague's clone, so the project carries a wheel.
    path = f"vendor/daskup-{distribution.version}-py3-none-any.whl"
    return f"./{path}{extras}", {path: _wheel_of(distribution)}


def _wheel_of(distribution: metadata.Distribution) -> bytes:
    """Build the wheel from the installed files, as there may be no source tree, build tool or network."""
    info = f"daskup-{distribution.version}.dist-info"
    files = _files_under(Path(daskup.__file__).parent, "daskup")
    for name in ("METADATA", "WHEEL", "entry_points.txt"):
        files[f"{info}/{name}"] = (distribution.read_text(name) or "").encode()
    record = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _files_under(folder: Path, prefix: str) -> dict[str, bytes]:
    """Follows links, which is how a checkout reaches infra/ and smoke/."""
    files: dict[str, bytes] = {}
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        name = f"{prefix}/{path.name}"
        files |= _files_under(path, name) if path.is_dir() else {name: path.read_bytes()}
    return files


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
