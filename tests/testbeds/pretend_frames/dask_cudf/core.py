import cudf
import dask.dataframe as dd


class DataFrame(dd.DataFrame):
    pass


class Series(dd.Series):
    pass


class Index(dd.Index):
    pass


dd.get_collection_type.register(cudf.DataFrame, lambda _: DataFrame)
dd.get_collection_type.register(cudf.Series, lambda _: Series)
