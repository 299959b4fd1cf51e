import cudf
import dask.dataframe as dd
from dask.dataframe.dispatch import meta_nonempty


class DataFrame(dd.DataFrame):
    pass


class Series(dd.Series):
    pass


class Index(dd.Index):
    pass


dd.get_collection_type.register(cudf.DataFrame, lambda _: DataFrame)
dd.get_collection_type.register(cudf.Series, lambda _: Series)
meta_nonempty.register(
    (cudf.DataFrame, cudf.Series), lambda x: cudf.from_pandas(meta_nonempty(x.to_pandas()))
)
