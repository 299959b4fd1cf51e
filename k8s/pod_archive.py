"""Packs the pods' program as a zip."""

from pathlib import Path

import daskup
from daskup.node.archive import zip_of

_SOURCES = ("k8s/pod/*.py", "node/*.py", "targets/kubernetes/layout.py")
# The real ones import what an image lacks.
_EMPTY_PACKAGES = (".", "k8s", "targets", "targets/kubernetes")


def build_pod_archive() -> bytes:
    root = Path(daskup.__file__).parent
    files = {str(Path("daskup", package, "__init__.py")): b"" for package in _EMPTY_PACKAGES}
    for pattern in _SOURCES:
        files |= {
            f"daskup/{path.relative_to(root)}": path.read_bytes() for path in sorted(root.glob(pattern))
        }
    return zip_of(files, "daskup.k8s.pod")
