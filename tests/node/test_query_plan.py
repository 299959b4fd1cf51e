"""`compute()` joins reads, broadcasts and fuses, with the answers that pandas gives."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask._dispatch import get_collection_type
from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine
from dask.local import get_sync

from daskup.node.gpu import optimizer, partitions
from daskup.node.gpu.query_plan import fit_to_gpus
from daskup.node.pandas_compat.preload import register_computing

ROWS = 6000
SALES = pd.DataFrame(
    {"key": np.arange(ROWS) * 7 % 1700, "price": np.arange(ROWS) / 4}
    | {f"unused{each}": np.arange(ROWS) for each in range(10)}
)
ITEMS = pd.DataFrame({"key": range(1500), "kind": np.arange(1500) % 5, "weight": 2.0, "note": "long" * 30})
# A partition may then have 30 kB: a twentieth of the sales, or two columns of the items.
MEMORY = 16 * 30_000
QUERIES = {
    "sum": lambda s, i: (s.price * 2).sum(),
    "column": lambda s, i: s.price,
    "assign": lambda s, i: s.assign(new=s.price + s.key)[["new", "unused1"]],
    "mask": lambda s, i: s.price[s.unused0 > 100],
    "inner": lambda s, i: s.merge(i, on="key")[["price", "kind", "weight"]],
    "left": lambda s, i: s.merge(i, on="key", how="left")[["price", "kind", "weight"]],
    "right": lambda s, i: s.merge(i, on="key", how="right")[["price", "kind", "weight"]],
    "small on the left": lambda s, i: i.merge(s, on="key", how="left")[["price", "kind", "weight"]],
    "outer": lambda s, i: s.merge(i, on="key", how="outer")[["price", "kind", "weight"]],
    "with itself": lambda s, i: s[s.price < 99].merge(s, on="key")[["price_x", "unused3_y"]],
    "after a join": lambda s, i: (j := s.merge(i, on="key")).price[j.note.str.len() > j.unused0] + 1,
    "distinct side": lambda s, i: s.merge(i.drop_duplicates("key"), on="key").key.nunique(),
    "joined twice": lambda s, i: (
        s.merge(i[["key"]].drop_duplicates(), on="key").merge(s, on="key").price_y.sum()
    ),
    "sorted index": lambda s, i: s[["unused0", "price"]].set_index("unused0").loc[100:400].price.sum(),
    "named groups": lambda s, i: s.merge(i, on="key").groupby("kind").agg({"price": "sum", "key": "max"}),
    "filtered join": lambda s, i: (j := s.merge(i, on="key"))[j.kind == 2][["weight", "price"]],
    "other keys": lambda s, i: s.merge(i, left_on="unused0", right_on="key")[["key_y", "key_x", "price"]],
    "groups": lambda s, i: s.merge(i, on="key").groupby("kind").price.sum(),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("tables")
    for name, table in (("sales", SALES), ("items", ITEMS)):
        (root / name).mkdir()
        for part, start in enumerate(range(0, len(table), 500)):
            table[start : start + 500].to_parquet(
                root / name / f"{part}.parquet", index=False, row_group_size=100
            )
    return root


@pytest.fixture
def read(folder, monkeypatch):
    monkeypatch.setattr(partitions, "_gpu_sizes", lambda: [MEMORY])
    monkeypatch.setattr(get_collection_type, "_lookup", dict(get_collection_type._lookup))
    for kind in (np.float64, np.int64, int):  # Earlier tests have made Dask remember these.
        get_collection_type._lookup.pop(kind, None)
    with dask.config.set({"daskup.follow-pandas": False}):
        register_computing()
    # Unlike dask-cudf, Dask would join partitions by itself even with no block size.
    tuned = {"daskup.size-partitions": True, "daskup.fuse": True, "dataframe.convert-string": False}
    with dask.config.set(
        tuned | {"dataframe.shuffle.method": "tasks", "scheduler": "sync", "optimization.tune.active": False}
    ):
        yield lambda name, **own: partitions.read_sized(dd.read_parquet, folder / name, **own)


def in_order(result):
    table = pd.DataFrame(result if hasattr(result, "index") else [result])
    return table.sort_values(list(table.columns), ignore_index=True)


def steps(collection):
    """Return the names of the tasks that `compute()` runs."""
    names = []

    def get(graph, keys):
        names.extend(map(dask.utils.key_split, graph.__dask_graph__()))
        return get_sync(graph, keys)

    collection.compute(scheduler=get)
    return names


@pytest.mark.parametrize("name", QUERIES)
def test_answers_are_pandas(read, name):
    planned, expected = QUERIES[name](read("sales"), read("items")), QUERIES[name](SALES, ITEMS)
    pd.testing.assert_frame_equal(in_order(planned.compute()), in_order(expected))
    if hasattr(expected, "index"):  # Only an aggregation lets the planner act.
        pd.testing.assert_frame_equal(in_order(planned.sum().compute()), in_order(expected.sum()))


@pytest.mark.parametrize("name", QUERIES)
def test_types_that_a_step_inherits_are_those_that_dask_works_out(read, name):
    plan = optimizer.simplify(QUERIES[name](read("sales"), read("items")).expr)
    for step in (each for each in plan.walk() if "_meta" in vars(each) and each.ndim == 2):
        inherited = vars(step).pop("_meta")
        pd.testing.assert_series_equal(inherited.dtypes, step._meta.dtypes)


def reads(collection):
    """Return how many partitions each table is read as, in order of the count."""
    plan = optimizer.simplify(collection.expr)
    return sorted(each.npartitions for each in fit_to_gpus(plan).walk() if not each.dependencies())


def test_few_columns_take_few_partitions(read):
    sales = read("sales")
    assert [reads(each) for each in (sales.key.sum(), sales[["key", "price"]].sum(), sales.sum())] == [
        [2],
        [4],
        [24],
    ]


def test_partitions_are_sized_for_the_widest_rows_of_a_join(read):
    joined = read("sales").merge(read("items"), on="key")
    assert [reads(joined.groupby(each).price.sum())[-1] for each in ("kind", "note")] == [5, 24]


def test_a_side_that_fits_is_broadcast_unless_the_user_chose(read):
    def tasks(columns, **own):
        return steps(read("sales").merge(read("items"), on="key", **own)[["price", *columns]].count())

    def shuffles(names):
        return any("shuffle-" in f"{each}-" for each in names)

    assert not shuffles(tasks(["kind", "weight"]))
    assert "repartitiontofewer" in tasks(["kind", "weight"])
    assert shuffles(tasks(["kind", "weight"], broadcast=False))
    assert shuffles(tasks(["note"]))


@pytest.mark.parametrize(
    "line",
    [
        "s.price",
        "s.merge(i, on='key').kind",
        "s.price.idxmax()",
        "s.price.loc[5].sum()",
        "s.price.quantile(0.3)",
        "s.key.map_partitions(len).max()",
        "s.key.partitions[1].sum()",
        "s.price.head(1000, npartitions=5, compute=False).sum()",
        "s.price.reset_index()['index'].sum()",
        "s.assign(new=s.price.persist()).new.sum()",
        "s.assign(new=s.price.values)[['key', 'new']].sum()",
        "s[['unused0', 'price']].set_index('unused0', sorted=True).loc[100:400].price.sum()",
    ],
)
def test_labels_and_partitions_that_can_show_are_dasks_own(read, line):
    def result():
        return pd.Series(eval(line, {"s": read("sales"), "i": read("items")}).compute())

    with dask.config.set({"daskup.fuse": False}):
        dasks = result()
    pd.testing.assert_series_equal(result(), dasks)


@pytest.mark.parametrize(("large", "small"), [(4, 1), (20, 2)])
def test_a_broadcast_does_not_pass_for_a_shuffle(read, large, small):
    distinct = dd.from_pandas(ITEMS, small).drop_duplicates("key", split_out=small, shuffle_method="tasks")
    joined = dd.from_pandas(SALES, large).merge(distinct.shuffle("key"), on="key")
    assert dask.compute(joined.key.nunique()) == (1500,)


def test_a_broadcast_table_is_read_once_and_not_for_each_partition(read, monkeypatch):
    read_partition, columns_read = ArrowDatasetEngine.read_partition, []

    def counting(fs, pieces, columns, *others, **options):
        columns_read.append(columns)
        return read_partition(fs, pieces, columns, *others, **options)

    monkeypatch.setattr(ArrowDatasetEngine, "read_partition", counting)
    joined = read("sales").merge(read("items"), on="key")
    assert joined.price.sum().compute() == SALES.merge(ITEMS, on="key").price.sum()
    assert columns_read.count(["key"]) == 1 < columns_read.count(["key", "price"])


def test_the_users_own_layout_stays(read):
    assert reads(read("sales", split_row_groups=1, blocksize=None).key.sum()) == [60]


@pytest.mark.parametrize("switch", ["daskup.fuse", "optimization.fuse.active"])
def test_steps_are_fused_unless_that_is_turned_off(read, switch):
    total = ((read("sales", split_row_groups=False, blocksize=None).key + 1) * 2).sum()
    with dask.config.set({switch: False}):
        apart = len(steps(total))
    assert len(steps(total)) < apart / 2
