"""Estimates a Parquet dataset's size in memory, from the files' sizes and the largest files' footers."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import Any

_FOOTERS = 3
# In a bucket each listed path costs a request, so only this many are looked at.
_REMOTE_PATHS = 4
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "FIXED_LEN_BYTE_ARRAY": 16}


@dataclass(frozen=True)
class Dataset:
    # Each file's share of the bytes, in order.
    files: tuple[float, ...]
    rows: float
    row_groups: float
    encoded_bytes: float
    decoded_bytes: float
    largest_group_bytes: float
    is_local: bool = True
    # The steps of the files' range indexes, which pandas and cuDF write by default.
    range_steps: frozenset[int] = frozenset()
    # What a row takes in memory, by column.
    column_bytes: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Listing:
    store: Any
    # What the store says of each file, by its name.
    files: dict[str, dict[str, Any]]
    # The share of the given paths that was listed.
    share: float

    @property
    def is_local(self) -> bool:
        return _is_local(self.store)

    @property
    def shows_changes(self) -> bool:
        """A link's time is its own, and not that of its file."""
        return self.share == 1 and not any(each.get("islink") for each in self.files.values())


def list_files(path: Any, storage_options: Mapping[str, Any] | None) -> Listing:
    import fsspec

    store, _, roots = fsspec.get_fs_token_paths(path, storage_options=storage_options)
    seen = roots if _is_local(store) else roots[:: max(1, len(roots) // _REMOTE_PATHS)]
    files = {name: each for root in seen for name, each in store.find(root, detail=True).items()}
    return Listing(store, files, len(seen) / len(roots))


def _is_local(store: Any) -> bool:
    return bool(getattr(store, "local_file", False))


def estimate(listing: Listing) -> Dataset:
    import pyarrow.parquet as pq

    sizes = {
        name: each["size"]
        for name, each in listing.files.items()
        if not name.rpartition("/")[2].startswith(("_", "."))
    }
    sample = sorted(sizes, key=sizes.__getitem__)[-_FOOTERS:]
    rows = encoded = 0
    range_steps: set[int] = set()
    groups: list[int] = []
    by_column: Counter[str] = Counter()
    for name in sample:
        with listing.store.open(name) as file:
            footer = pq.read_metadata(file)
        rows += footer.num_rows
        range_steps |= _range_steps(footer)
        for group in map(footer.row_group, range(footer.num_row_groups)):
            encoded += group.total_byte_size
            groups.append(0)
            for column in map(group.column, range(group.num_columns)):
                size = _decoded_size(column)
                groups[-1] += size
                by_column[column.path_in_schema.partition(".")[0]] += size
    # The sampled files stand in for the rest.
    files = list(islice(cycle(sizes.values()), round(len(sizes) / listing.share)))
    total = sum(files)
    scale = total / sum(sizes[name] for name in sample)
    return Dataset(
        files=tuple(size / total for size in files),
        rows=rows * scale,
        row_groups=len(groups) * scale,
        encoded_bytes=encoded * scale,
        decoded_bytes=sum(groups) * scale,
        largest_group_bytes=max(groups),
        is_local=listing.is_local,
        range_steps=frozenset(range_steps),
        column_bytes={name: size / max(rows, 1) for name, size in by_column.items()},
    )


def _range_steps(footer: Any) -> set[int]:
    described = json.loads((footer.metadata or {}).get(b"pandas", "{}"))
    return {each["step"] for each in described.get("index_columns", ()) if isinstance(each, dict)}


def _decoded_size(column: Any) -> int:
    if column.physical_type != "BYTE_ARRAY":
        return int(column.num_values * _WIDTHS.get(column.physical_type, 8))
    # Dictionary encoding hides the texts' lengths, so estimate them from the minimum and maximum.
    known = column.statistics
    length = max(len(known.min_raw), len(known.max_raw)) if known and known.has_min_max else 16
    return int(max(column.total_uncompressed_size, column.num_values * (4 + length)))
