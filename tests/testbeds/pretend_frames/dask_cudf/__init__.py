from .core import DataFrame, Index, Series  # noqa: F401
