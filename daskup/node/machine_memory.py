"""How much memory this machine has."""

from pathlib import Path

import psutil


def host_memory() -> int:
    """A container's limit counts, where there is one."""
    memory = psutil.virtual_memory().total
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            memory = min(memory, int(Path(limit).read_text()))
        except (OSError, ValueError):
            continue
    return memory
