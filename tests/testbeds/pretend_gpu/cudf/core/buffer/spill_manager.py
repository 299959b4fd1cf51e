from functools import cache

import cudf


class SpillManager:
    def __init__(self):
        # Tests put the buffers here that may be spilled.
        self.spillable = []

    def spill_device_memory(self, _nbytes):
        return self.spillable.pop().size if self.spillable else 0


@cache
def get_global_manager():
    """As in cuDF, the first call settles it."""
    return SpillManager() if cudf.get_option("spill") else None
