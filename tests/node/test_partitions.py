"""Layouts are held against Dask's own reader, which dask-cudf uses for them too."""

import dask
import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pytest

from daskup.node.parquet_size import Dataset, estimate
from daskup.node.partitions import layout, read_sized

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
    table = dd.read_parquet(path, **layout(estimate(path, None), 1, memory))
    sizes = table.map_partitions(len).compute(scheduler="synchronous")
    assert partitions * 0.6 <= len(sizes) <= partitions
    assert sizes.max() <= ROWS / partitions * 1.5
    assert table["key"].compute(scheduler="synchronous").tolist() == list(range(ROWS))


def test_small_row_groups_in_one_file_do_not_let_large_ones_pile_up(tmp_path):
    table = pd.DataFrame({"key": np.arange(ROWS), "few": np.arange(ROWS) % 3})
    table[:100].to_parquet(tmp_path / "0.parquet", index=False, row_group_size=2)
    table[100:].to_parquet(tmp_path / "1.parquet", index=False, row_group_size=ROWS // 8)
    read = dd.read_parquet(tmp_path, **layout(estimate(str(tmp_path), None), 1, 16 * DECODED / 4))
    assert read.map_partitions(len).compute(scheduler="synchronous").max() <= ROWS / 4 * 1.5


@pytest.mark.parametrize("partitions", [1, 4])
@pytest.mark.parametrize("given", [{}, {"columns": ["few"]}])
def test_folders_by_key_read_as_they_do_without_it(tmp_path, partitions, given):
    table = pd.DataFrame({"key": np.arange(ROWS), "few": np.arange(ROWS) % 3})
    dd.from_pandas(table, 4).to_parquet(tmp_path, partition_on=["few"])
    data = estimate(str(tmp_path), None)
    sizing = layout(data, 1, 16 * data.decoded_bytes / partitions * 1.05)
    sized, plain = (dd.read_parquet(tmp_path, **given, **each) for each in (sizing, {}))
    assert sized.npartitions <= partitions
    pd.testing.assert_frame_equal(sized.compute(), plain.compute())


def test_text_counts_as_it_is_in_memory_and_not_as_its_dictionary(tmp_path):
    pd.DataFrame({"text": ["a" * 100, "b" * 100] * 5000}).to_parquet(tmp_path / "one.parquet")
    data = estimate(str(tmp_path / "*.parquet"), None)
    assert data.encoded_bytes < 10**4 < 10**6 <= data.decoded_bytes


def test_every_worker_gets_a_share_of_large_data_that_dask_cannot_join_again():
    data = Dataset(
        files=16, rows=1e8, row_groups=96, encoded_bytes=2e9, decoded_bytes=3.2e9, largest_group_bytes=4e7
    )
    assert layout(data, 4, 80e9) == {"blocksize": None, "split_row_groups": 24, "aggregate_files": True}


def test_no_partition_has_more_rows_than_cudf_can_count():
    data = Dataset(
        files=100, rows=4e9, row_groups=4000, encoded_bytes=1e9, decoded_bytes=4e9, largest_group_bytes=1e6
    )
    assert layout(data, 1, 141e9)["split_row_groups"] == 1000


def test_a_bucket_is_sampled_and_gets_only_a_block_size(tmp_path):
    store = fsspec.filesystem("memory")
    store.put(write(tmp_path, 16), "/sampled", recursive=True)
    data = estimate([f"memory://sampled/{part:02}.parquet" for part in range(16)], None)
    store.rm("/sampled", recursive=True)
    assert (data.files, data.is_local) == (16, False)
    assert data.decoded_bytes == pytest.approx(DECODED, rel=0.05)
    roomy, tight = (layout(data, 1, 16 * DECODED * share) for share in (2, 0.13))
    assert list(roomy) == list(tight) == ["blocksize"]
    assert tight["blocksize"] * 4 < data.encoded_bytes < roomy["blocksize"]


@pytest.mark.parametrize(("index", "is_by_row_groups"), [(None, False), (False, True), (True, True)])
def test_files_with_a_range_index_are_not_read_by_row_groups(tmp_path, index, is_by_row_groups):
    for part in range(4):
        pd.DataFrame({"key": range(100)}).to_parquet(tmp_path / f"{part}.parquet", index=index)
    assert ("split_row_groups" in layout(estimate(str(tmp_path), None), 1, 80e9)) == is_by_row_groups


def test_filters_work_on_row_groups_that_hold_only_nulls(tmp_path, monkeypatch):
    monkeypatch.setattr("daskup.node.partitions._gpu_sizes", lambda: [80e9])
    for part in range(2):
        table = pd.DataFrame({"key": [1, 2, None, None, 3, 4]})
        table.to_parquet(tmp_path / f"{part}.parquet", index=False, row_group_size=2)
    with dask.config.set({"daskup.size-partitions": True, "scheduler": "synchronous"}):
        assert read_sized(dd.read_parquet, str(tmp_path)).npartitions == 1
        found = read_sized(dd.read_parquet, str(tmp_path), filters=[("key", "!=", 2)])
        assert found["key"].dropna().compute().tolist() == [1, 3, 4] * 2
