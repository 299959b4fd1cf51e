"""Layouts are held against Dask's own reader, which dask-cudf uses for them too."""

import math
from dataclasses import replace

import dask
import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from daskup.node.gpu.parquet_size import Dataset, estimate, list_files
from daskup.node.gpu.partitions import layout, read_sized

ROWS = 80_000
DECODED = ROWS * 16


def write(folder, files, **options):
    table = pd.DataFrame({"key": np.arange(ROWS), "few": np.arange(ROWS) % 3})
    for part, rows in enumerate(np.array_split(table.index, files)):
        table.loc[rows].to_parquet(folder / f"{part:02}.parquet", index=False, **options)
    (folder / "_SUCCESS").write_text("not Parquet" * 10**5)
    return str(folder)


@pytest.mark.parametrize(("files", "row_group_size"), [(16, None), (16, 1000), (1, 2500)])
@pytest.mark.parametrize("partitions", [1, 4, 8])
def test_as_few_partitions_as_fit_and_every_row_in_order(tmp_path, files, row_group_size, partitions):
    path = write(tmp_path, files, row_group_size=row_group_size)
    memory = 16 * DECODED / partitions * 1.05
    table = dd.read_parquet(path, **layout(estimate(list_files(path, None)), 1, memory))
    sizes = table.map_partitions(len).compute(scheduler="synchronous")
    assert partitions * 0.6 <= len(sizes) <= partitions
    assert sizes.max() <= ROWS / partitions * 1.5
    assert table["key"].compute(scheduler="synchronous").tolist() == list(range(ROWS))


def test_small_row_groups_in_one_file_do_not_let_large_ones_pile_up(tmp_path):
    table = pd.DataFrame({"key": np.arange(ROWS), "few": np.arange(ROWS) % 3})
    table[:100].to_parquet(tmp_path / "0.parquet", index=False, row_group_size=2)
    table[100:].to_parquet(tmp_path / "1.parquet", index=False, row_group_size=ROWS // 8)
    read = dd.read_parquet(tmp_path, **layout(estimate(list_files(str(tmp_path), None)), 1, 16 * DECODED / 4))
    assert read.map_partitions(len).compute(scheduler="synchronous").max() <= ROWS / 4 * 1.5


@pytest.mark.parametrize("partitions", [1, 4])
@pytest.mark.parametrize("given", [{}, {"columns": ["few"]}])
def test_folders_by_key_read_as_they_do_without_it(tmp_path, partitions, given):
    table = pd.DataFrame({"key": np.arange(ROWS), "few": np.arange(ROWS) % 3})
    dd.from_pandas(table, 4).to_parquet(tmp_path, partition_on=["few"])
    data = estimate(list_files(str(tmp_path), None))
    sizing = layout(data, 1, 16 * data.decoded_bytes / partitions * 1.05)
    sized, plain = (dd.read_parquet(tmp_path, **given, **each) for each in (sizing, {}))
    assert sized.npartitions <= partitions
    pd.testing.assert_frame_equal(sized.compute(), plain.compute())


def test_text_counts_as_it_is_in_memory_and_not_as_its_dictionary(tmp_path):
    pd.DataFrame({"text": ["a" * 100, "b" * 100] * 5000}).to_parquet(tmp_path / "one.parquet")
    data = estimate(list_files(str(tmp_path / "*.parquet"), None))
    assert data.encoded_bytes < 10**4 < 10**6 <= data.decoded_bytes


def test_every_worker_gets_a_share_of_large_data_that_dask_cannot_join_again():
    data = Dataset(
        files=(1 / 16,) * 16,
        rows=1e8,
        row_groups=96,
        encoded_bytes=2e9,
        decoded_bytes=3.2e9,
        largest_group_bytes=4e7,
    )
    assert layout(data, 4, 80e9) == {"blocksize": None, "split_row_groups": 24, "aggregate_files": True}


def test_no_partition_has_more_rows_than_cudf_can_count():
    data = Dataset(
        files=(0.01,) * 100,
        rows=4e9,
        row_groups=4000,
        encoded_bytes=1e9,
        decoded_bytes=4e9,
        largest_group_bytes=1e6,
    )
    assert layout(data, 1, 141e9)["split_row_groups"] == 1000


def test_a_list_of_files_in_a_bucket_is_sampled(tmp_path):
    store = fsspec.filesystem("memory")
    store.put(write(tmp_path, 18), "/sampled", recursive=True)
    data = estimate(list_files([f"memory://sampled/{part:02}.parquet" for part in range(18)], None))
    store.rm("/sampled", recursive=True)
    assert (len(data.files), data.is_local) == (18, False)
    assert data.decoded_bytes == pytest.approx(DECODED, rel=0.05)
    assert layout(data, 1, 80e9)["split_row_groups"] is False


def write_ranged(folder, lengths, step=1, **options):
    for part, length in enumerate(lengths):
        table = pd.DataFrame({"key": np.arange(length)}, index=range(0, length * step, step))
        table.to_parquet(folder / f"{part:02}.parquet", **options)
    return str(folder)


def joined_by_dask_cudf(folder, blocksize):
    """How many whole files it puts in one partition at most. tests/gpu holds this against the real one."""
    first = [pq.read_metadata(file).row_group(0) for file in sorted(folder.iterdir())[:3]]
    return math.ceil(blocksize / (sum(each.column(0).total_uncompressed_size for each in first) / 3))


@pytest.mark.parametrize(
    ("lengths", "fitting_rows", "joined"),
    [
        ([10_000] * 9, 100_000, 9),
        ([10_000] * 9, 31_000, 3),
        ([10_000] * 9, 9_000, 1),
        ([10_000] * 2, 11_000, 1),
        ([2_000] * 3 + [10_000] * 9, 22_000, 2),
        ([2_000] * 27 + [20_000] * 3, 30_000, 2),
    ],
)
def test_no_more_whole_files_are_joined_than_fit(tmp_path, lengths, fitting_rows, joined):
    sizing = layout(estimate(list_files(write_ranged(tmp_path, lengths), None)), 1, 16 * 8 * fitting_rows)
    assert sizing["split_row_groups"] is False
    assert joined_by_dask_cudf(tmp_path, sizing["blocksize"]) == joined


@pytest.mark.parametrize("is_local", [True, False])
def test_a_large_file_is_split_though_the_first_is_small(tmp_path, is_local):
    path = write_ranged(tmp_path, [100, 200, ROWS], row_group_size=1000)
    data = replace(estimate(list_files(path, None)), is_local=is_local)
    table = dd.read_parquet(path, **layout(data, 1, 16 * 8 * ROWS / 8))
    sizes = table.map_partitions(len).compute(scheduler="synchronous").tolist()
    assert sizes[:2] == [100, 200], "range indexes of two files must not meet in a partition"
    assert sum(sizes[2:]) == ROWS
    assert max(sizes) <= ROWS / 8 * 1.5


def test_a_range_index_with_a_step_is_never_split(tmp_path):
    path = write_ranged(tmp_path, [ROWS], step=2, row_group_size=1000)
    assert (
        dd.read_parquet(path, **layout(estimate(list_files(path, None)), 1, 16 * 8 * ROWS / 8)).npartitions
        == 1
    )


@pytest.mark.parametrize(("index", "is_by_row_groups"), [(None, False), (False, True), (True, True)])
def test_small_files_with_a_range_index_are_not_read_by_row_groups(tmp_path, index, is_by_row_groups):
    path = write_ranged(tmp_path, [100] * 4, index=index)
    assert bool(layout(estimate(list_files(path, None)), 1, 80e9)["split_row_groups"]) == is_by_row_groups


def test_filters_work_on_row_groups_that_hold_only_nulls(tmp_path, monkeypatch):
    monkeypatch.setattr("daskup.node.gpu.partitions._gpu_sizes", lambda: [80e9])
    for part in range(2):
        table = pd.DataFrame({"key": [1, 2, None, None, 3, 4]})
        table.to_parquet(tmp_path / f"{part}.parquet", index=False, row_group_size=2)
    with dask.config.set({"daskup.size-partitions": True, "scheduler": "synchronous"}):
        assert read_sized(dd.read_parquet, str(tmp_path)).npartitions == 1
        found = read_sized(dd.read_parquet, str(tmp_path), filters=[("key", "!=", 2)])
        assert found["key"].dropna().compute().tolist() == [1, 3, 4] * 2


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_read_is_repeated_only_while_its_files_are_the_same(tmp_path, monkeypatch, is_linked):
    monkeypatch.setattr("daskup.node.gpu.partitions._gpu_sizes", lambda: [80e9])
    (folder := tmp_path / "table").mkdir()
    file, reads = (tmp_path if is_linked else folder) / "0.parquet", []
    if is_linked:
        (folder / "0.parquet").symlink_to(file)

    def read(**given):
        return read_sized(lambda *a, **k: reads.append(1) or dd.read_parquet(*a, **k), str(folder), **given)

    with dask.config.set({"daskup.size-partitions": True, "scheduler": "synchronous"}):
        pd.DataFrame({"a": [1], "x": [0]}).to_parquet(file, index=False)
        read()["added"] = 1
        assert read().compute().to_dict("list") == {"a": [1], "x": [0]}
        assert len(reads) == 1 + is_linked
        assert list(read(columns=["x"]).columns) == ["x"]
        pd.DataFrame({"b": [2], "x": [0]}).to_parquet(file, index=False)
        assert read().compute().to_dict("list") == {"b": [2], "x": [0]}
        pd.DataFrame({"b": [3], "x": [0]}).to_parquet(folder / "1.parquet", index=False)
        assert read().b.sum().compute() == 5
