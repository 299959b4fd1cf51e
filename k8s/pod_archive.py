"""Packs the pods' program as a zip."""

from daskup.node.archive import build_program


def build_pod_archive() -> bytes:
    return build_program(("k8s/pod/*.py", "node/**/*.py", "backends/kubernetes/layout.py"), "daskup.k8s.pod")
