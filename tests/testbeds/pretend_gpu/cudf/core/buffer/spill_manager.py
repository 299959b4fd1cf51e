from functools import cache

import cudf


@cache
def get_global_manager():
    """As in cuDF, the first call settles it."""
    return object() if cudf.get_option("spill") else None
