"""Packs the pods' program as a zip."""

from daskup.node.archive import build_program

# It shares a ConfigMap of 1 MiB with the agent, so it has only what it imports.
_SOURCES = (
    "k8s/pod/*.py",
    "backends/kubernetes/layout.py",
    "node/*.py",
    "node/files/*.py",
    "node/agent/host.py",
    "node/agent/resizing.py",
)


def build_pod_archive() -> bytes:
    return build_program(_SOURCES, "daskup.k8s.pod")
