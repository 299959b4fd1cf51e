"""Sizes Parquet partitions for the workers' GPUs.

dask-cudf goes by the files' encoded bytes and the whole card, and of N files makes at least the square root
of N partitions. Each one more costs time, and one too large fails.
"""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dask.config
from distributed import default_client

from .spec import GPU_MEMORY_KEY

log = logging.getLogger(__name__)

_PARTITIONS_A_GPU = 16
_LEEWAY = 1.5
_SMALLEST_PARTITION = 2**27
# cuDF counts rows in 32 bits.
_MOST_ROWS = 2**30
_SAMPLES = 3
_USERS_OWN_LAYOUT = {"blocksize", "split_row_groups", "aggregate_files", "filesystem", "calculate_divisions"}


@dataclass(frozen=True)
class Dataset:
    files: int
    rows: float
    row_groups: float
    encoded_bytes: float
    decoded_bytes: float
    largest_group_bytes: float


def layout(data: Dataset, workers: int, memory: float) -> dict[str, Any]:
    """Options for `read_parquet` that give as few partitions as fit, and some to each worker."""
    needed = math.ceil(max(data.decoded_bytes * _PARTITIONS_A_GPU / memory, data.rows / _MOST_ROWS))
    busy = max(1, min(workers, int(data.decoded_bytes // _SMALLEST_PARTITION)))
    count = math.ceil(max(needed, 1) / busy) * busy
    sizing: dict[str, Any]
    if count > 1:
        # Small row groups in one file must not let large ones in another pile up.
        most = max(1, int(_LEEWAY * memory / _PARTITIONS_A_GPU / data.largest_group_bytes))
        # With a block size, Dask would join partitions again where few columns are read.
        sizing = {"blocksize": None, "split_row_groups": min(math.ceil(data.row_groups / count), most)}
    else:
        room = data.encoded_bytes / count + data.encoded_bytes / data.row_groups
        sizing = {"blocksize": math.ceil(room * 1.05), "split_row_groups": "adaptive"}
    return sizing | {"aggregate_files": count < data.files}


def estimate(path: Any, storage_options: Mapping[str, Any] | None) -> Dataset:
    """From the files' sizes, and the footers of the largest."""
    import fsspec
    import pyarrow.parquet as pq

    store, _, roots = fsspec.get_fs_token_paths(path, storage_options=storage_options)
    found = {name: each["size"] for root in roots for name, each in store.find(root, detail=True).items()}
    sizes = {name: size for name, size in found.items() if not name.rpartition("/")[2].startswith(("_", "."))}
    sample = sorted(sizes, key=sizes.__getitem__)[-_SAMPLES:]
    rows = encoded = 0
    groups: list[int] = []
    for name in sample:
        with store.open(name) as file:
            footer = pq.read_metadata(file)
        rows += footer.num_rows
        for group in map(footer.row_group, range(footer.num_row_groups)):
            encoded += group.total_byte_size
            groups.append(sum(map(_decoded_size, map(group.column, range(group.num_columns)))))
    scale = sum(sizes.values()) / sum(sizes[name] for name in sample)
    return Dataset(
        len(sizes), rows * scale, len(groups) * scale, encoded * scale, sum(groups) * scale, max(groups)
    )


def _decoded_size(column: Any) -> int:
    if column.physical_type != "BYTE_ARRAY":
        width = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "FIXED_LEN_BYTE_ARRAY": 16}.get(
            column.physical_type, 8
        )
        return int(column.num_values * width)
    # A dictionary hides how long the texts are. The least and the greatest give an idea.
    known = column.statistics
    length = max(len(known.min_raw), len(known.max_raw)) if known and known.has_min_max else 16
    return int(max(column.total_uncompressed_size, column.num_values * (4 + length)))


def options_for(path: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """What to add to the user's own options for `read_parquet`."""
    if not _USERS_OWN_LAYOUT.isdisjoint(given):
        return {}
    try:
        workers = default_client().scheduler_info(n_workers=-1)["workers"].values()
        limit = dask.config.get(GPU_MEMORY_KEY, None) or 1.0
        memory = limit if limit > 1 else limit * min(each["metrics"]["gpu-memory-total"] for each in workers)
        return layout(estimate(path, given.get("storage_options")), len(workers), memory) if workers else {}
    except Exception as error:  # If the files are at fault, the reader says more.
        log.warning("daskup: Leaving the partitions to dask-cudf: %r", error)
        return {}
