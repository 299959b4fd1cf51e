from types import SimpleNamespace

import pandas as pd

_options = {"mode.pandas_compatible": False}
get_option = _options.get
set_option = _options.__setitem__


class _Frame:
    @property
    def _constructor(self):
        return type(self)

    def nans_to_nulls(self):
        return self

    def to_cupy(self):
        return self.to_numpy()


class Series(_Frame, pd.Series):
    _column = SimpleNamespace(nullable=False)

    @property
    def _constructor_expanddim(self):
        return DataFrame

    def to_pandas(self):
        return pd.Series(self)


class DataFrame(_Frame, pd.DataFrame):
    _constructor_sliced = Series

    def to_pandas(self):
        return pd.DataFrame(self)


class Index:
    """The frames keep pandas' indexes."""


def from_pandas(data, nan_as_null=None):
    if data.ndim == 1 and isinstance(data.dtype, pd.PeriodDtype):
        raise TypeError("cuDF has no periods")
    return DataFrame(data) if data.ndim == 2 else Series(data)
