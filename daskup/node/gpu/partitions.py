"""Sizes Parquet partitions for the workers' GPUs.

dask-cudf goes by the files' encoded bytes and the whole card, and of N files makes at least the square root
of N partitions. Each one more costs time, and one too large fails.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import dask.config
from dask._collections import new_collection
from dask.dataframe.dask_expr.io.parquet import ReadParquetFSSpec
from dask.tokenize import tokenize
from distributed import default_client
from distributed.collections import LRU

from ..spec import GPU_MEMORY_KEY, SIZING_KEY
from .parquet_size import Dataset, estimate, list_files

log = logging.getLogger(__name__)

_PARTITIONS_A_GPU = 16
_LEEWAY = 1.5
_SMALLEST_PARTITION = 2**27
# cuDF counts rows in 32 bits.
_MOST_ROWS = 2**30
# To lay out row groups Dask reads every file's footer, which takes long for many files or in a bucket.
_MOST_FOOTERS = 500
_SAMPLED_BY_DASK_CUDF = 3
_REMEMBERED_TABLES = 1000
_REMEMBERED_READS = 32
_USERS_OWN_LAYOUT = {"blocksize", "split_row_groups", "aggregate_files", "filesystem", "calculate_divisions"}


@dataclass(frozen=True, eq=False)
class SizedTable:
    """What a read was sized by, for `query_plan` to size it again."""

    data: Dataset
    workers: int
    memory: float
    # Otherwise dask-cudf joins whole files by itself, or the labels of joined reads would repeat.
    can_join_reads: bool


_sized_tables: LRU[Any, SizedTable] = LRU(_REMEMBERED_TABLES)
# Reading the footers of files that have not changed would give the same step again.
_recent_reads: LRU[str, tuple[Any, SizedTable]] = LRU(_REMEMBERED_READS)


def sized_table(reader: Any) -> SizedTable | None:
    """Return None for a read that has the user's own layout."""
    return _sized_tables.data.get(_identity(reader))


def _identity(reader: Any) -> Any:
    layout = map(reader.operand, sorted(_USERS_OWN_LAYOUT | {"filters", "path"}))
    return reader._dataset_info["checksum"], *map(repr, layout)


def partition_count(size: float, rows: float, workers: int, memory: float) -> int:
    """Return the fewest partitions that fit and keep all workers busy."""
    needed = math.ceil(max(size * _PARTITIONS_A_GPU / memory, rows / _MOST_ROWS))
    busy = max(1, min(workers, int(size // _SMALLEST_PARTITION)))
    return math.ceil(max(needed, 1) / busy) * busy


def layout(data: Dataset, workers: int, memory: float) -> dict[str, Any]:
    """Choose the options for `read_parquet`."""
    count = partition_count(data.decoded_bytes, data.rows, workers, memory)
    most_bytes = _LEEWAY * memory / _PARTITIONS_A_GPU
    # Given row groups, cuDF numbers a range index from 0 in each file, and fails on a step other than 1.
    must_split = max(data.files) * count > _LEEWAY and data.range_steps <= {1}
    if not must_split and (data.range_steps or not data.is_local or len(data.files) > _MOST_FOOTERS):
        return _whole_files(data, count, most_bytes)
    # cuDF cannot align on labels that repeat in a partition.
    joining = {"aggregate_files": count < len(data.files) and not data.range_steps}
    if count == 1:
        room = math.ceil((data.encoded_bytes + data.encoded_bytes / data.row_groups) * 1.05)
        return {"blocksize": room, "split_row_groups": "adaptive", **joining}
    # Small row groups in one file must not let large ones in another pile up.
    groups = min(math.ceil(data.row_groups / count), max(1, int(most_bytes / data.largest_group_bytes)))
    # With a block size, Dask would join partitions again where few columns are read.
    return {"blocksize": None, "split_row_groups": groups, **joining}


def _whole_files(data: Dataset, count: int, most_bytes: float) -> dict[str, Any]:
    """Make dask-cudf join as many files per partition as would fit if they were the largest ones."""
    totals = accumulate(sorted(data.files, reverse=True))
    fitting = sum(share * data.decoded_bytes <= most_bytes for share in totals)
    joined = max(1, min(fitting, len(data.files) // count))
    # dask-cudf divides the block size by this file size, and rounds up.
    assumed = data.encoded_bytes * sum(data.files[:_SAMPLED_BY_DASK_CUDF]) / _SAMPLED_BY_DASK_CUDF
    return {"blocksize": math.ceil((joined - 0.5) * assumed), "split_row_groups": False}


def read_sized(read: Callable[..., Any], path: Any, *arguments: Any, **given: Any) -> Any:
    # With filters, Dask fails to lay out row groups whose statistics are incomplete.
    is_open = _USERS_OWN_LAYOUT.isdisjoint(given) and not given.get("filters")
    if not (is_open and dask.config.get(SIZING_KEY, False) and (gpus := _gpu_sizes())):
        return read(path, *arguments, **given)
    limit = dask.config.get(GPU_MEMORY_KEY, None) or 1.0
    memory = limit if limit > 1 else limit * min(gpus)
    try:
        listing = list_files(path, given.get("storage_options"))
        # Dask, too, tells that a file has changed by what the store says of it.
        key = tokenize(path, arguments, given, listing.files, gpus, *map(_config, ("dataframe", "daskup")))
        if known := _recent_reads.data.get(key):
            return _remembered(key, *known)
        data = estimate(listing)
        chosen = layout(data, len(gpus), memory)
    except Exception as error:
        frame = read(path, *arguments, **given)  # If the files are at fault, the reader says more.
        log.warning("daskup: Leaving the partitions to dask-cudf: %r", error)
        return frame
    step = read(path, *arguments, **chosen, **given).expr
    readers = list(step.find_operations(ReadParquetFSSpec))
    is_plain = not (data.range_steps or any(each._dataset_info.get("partition_names") for each in readers))
    table = SizedTable(data, len(gpus), memory, can_join_reads=is_plain and chosen["blocksize"] is None)
    return _remembered(key if listing.shows_changes else None, step, table)


def _config(section: str) -> Any:
    return dask.config.get(section, None)


def _remembered(key: str | None, step: Any, table: SizedTable) -> Any:
    """Each caller gets a collection of its own, since setting a column changes it."""
    if key:
        _recent_reads[key] = step, table
    for reader in step.find_operations(ReadParquetFSSpec):
        _sized_tables[_identity(reader)] = table
    return new_collection(step)


def _gpu_sizes() -> list[int]:
    try:
        client = default_client()
    except ValueError:
        return []
    workers = client.scheduler_info(n_workers=-1).get("workers", {}).values()
    return [size for each in workers if (size := each["metrics"].get("gpu-memory-total"))]
