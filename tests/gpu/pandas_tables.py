"""The tables for the lines in lines/: `f` has everyday values, and `h` awkward ones."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 4000
TEXTS = [
    *("", " ", "plain", "Plain Text", " padded\t", "a.b", "a\nb", "line\n", "12", "-3", "1.5", "NA", 'a,"b"'),
    *(
        "Stra\u00dfe",
        "\u0130stanbul",
        "\u039f\u0394\u039f\u03a3",
        "\ufb01n",
        "e\u0301",
        "\u00e9",
        "\u0663\u0664",
    ),
    *("\u65e5\u672c\u8a9e", "\U0001f600 ok", "\u00a0wide\u2003", "\x01ctl", None),
]
CSV_FILES = {
    "fractions": "a,b\n" + "".join(f"{n / 100},{n * 1.1e-7!r}\n" for n in range(500)),
    "missing": "a,b,c,d\n1,x,True,\nNA,None,False,\n3,,True,\n4,n/a,False,\n",
    "quoted": 'a,b\n"x, y","say ""hi"""\n" 1 ", z\n007,1e3\n',
    "windows": "\ufeffa,b\r\n1,x\r\n\r\n2,y\r\n",
    "european": "a;b;t\n1,5;1.000;01.02.2024\n2,25;12.345;13.02.2024\n",
    "large": "a,b\n18446744073709551615,inf\n1,-inf\n",
}


def everyday(rng):
    table = pd.DataFrame(
        {
            "id": np.arange(ROWS),
            "k": rng.integers(0, 20, ROWS),
            "x": rng.normal(size=ROWS),
            "y": rng.normal(size=ROWS),
            "s": rng.choice(["ab c", "D\u00e9 f", "ghi", "x,y"], ROWS),
            "t": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(ROWS) * 37, "min"),
            "b": rng.random(ROWS) > 0.5,
        }
    )
    table.loc[::7, "x"] = np.nan
    table.loc[::11, "s"] = None
    return table


def awkward(rng):
    def some(*values, dtype=None):
        return pa.array([values[n] for n in rng.integers(len(values), size=ROWS)], dtype)

    ids, stamp = np.arange(ROWS), pd.Timestamp
    times = (
        "1969-12-31 23:59:59.5",
        "1900-03-01",
        "2024-02-29 12:30:15.25",
        "2021-01-03",
        "2024-03-31 02:30",
    )
    times = [*map(stamp, times), stamp("2024-10-27 00:30"), stamp("2200-12-31 23:59:59"), None]
    return pa.table(
        {
            "id": ids,
            "g": ids % 7,
            "i": some(-7, -2, -1, 0, 1, 2, 3, 10),
            "j": some(-3, 0, 1, 2, 5),
            "big": some(2**63 - 1, -(2**63), 2**53 + 1, -(2**53) - 1, 3),
            "i8": some(-128, -5, 0, 100, 127, dtype=pa.int8()),
            "i32": some(-(2**31), 7, 2**31 - 1, 2**24 + 1, dtype=pa.int32()),
            "u8": some(0, 3, 200, 255, dtype=pa.uint8()),
            "u64": some(0, 5, 2**63 + 1, 2**64 - 1, dtype=pa.uint64()),
            "n": some(1, 2, -3, 0, None),
            # Both kinds of missing value, which only Arrow and cuDF tell apart.
            "v": some(np.nan, None, 0.0, -0.0, 1.5, -2.5, 0.1),
            "w": some(np.inf, -np.inf, np.nan, None, 0.0, -0.0, 1e308, 5e-324, -1.0, 2.0),
            "r": some(0.5, 1.5, 2.5, -0.5, 0.285, 1.005, 2.675, 0.125, 1e15 + 0.5, 0.15, -7.45, 1e-7),
            "f32": some(0.1, 2.5, -1.25, 16777216.0, None, dtype=pa.float32()),
            "none": pa.nulls(ROWS, pa.float64()),
            # One group and one partition have no values.
            "gaps": pa.array(rng.normal(size=ROWS), mask=(ids % 7 == 3) | (ids // 1000 == 1)),
            "b": some(True, False),
            "nb": some(True, False, None),
            "s": some(*TEXTS),
            "a": some("apple pie", " Banana ", "cherry", "", "apple", None),
            "digits": some("1", "-20", "007", "3"),
            "day": some("2024-01-02", "1999-12-31", None),
            "t": some(*times, dtype=pa.timestamp("us")),
            "t2": some(*times, dtype=pa.timestamp("ns")),
            "d": some(
                *map(pd.Timedelta, ("1 day 2h", "-90min", "0s", "1.5s")), None, dtype=pa.duration("us")
            ),
            "row": ids + 10_000,
        }
    )


def typed(rng):
    """Types that pandas restores from a file's metadata."""
    numbers = rng.integers(0, 4, ROWS)
    times = pd.Series(pd.date_range("2024-03-30", periods=ROWS, freq="77min", tz="Europe/Berlin"))
    return pd.DataFrame(
        {
            "id": np.arange(ROWS),
            "z": times,
            "c": pd.Categorical.from_codes(numbers - 1, ["low", "mid", "high", "unused"], ordered=True),
            "n": pd.Series(numbers, dtype="Int64").mask(numbers == 2),
            "nb": pd.Series(numbers > 1, dtype="boolean").mask(numbers == 0),
            "ns": pd.Series(numbers.astype(str), dtype="string").mask(numbers == 3),
        }
    )


def money(rng):
    cents = rng.integers(-50_000, 50_000, ROWS).tolist()
    return pa.table(
        {
            "g": np.arange(ROWS) % 5,
            "price": pa.array([Decimal(each).scaleb(-2) for each in cents], pa.decimal128(15, 2)),
            "rate": pa.array([Decimal(each % 11).scaleb(-2) for each in cents], pa.decimal128(15, 2)),
            "day": pa.array((np.arange(ROWS) % 9 + 19_000).astype("int32"), pa.date32()),
            "row": np.arange(ROWS),
        }
    )


def write_tables(folder: Path, partitions: int):
    """Returns the everyday table."""
    rng, size = np.random.default_rng(0), ROWS // partitions
    plain = everyday(rng)
    labelled = [each.set_axis(pd.Index(np.arange(ROWS) * 2, name="row")) for each in (plain, typed(rng))]
    tables = dict(zip("fz", map(pa.Table.from_pandas, labelled), strict=True))
    # Older pandas wrote text as objects.
    zoned = labelled[1][["id", "z"]].assign(
        utc=labelled[1]["z"].dt.tz_convert("UTC"), s=labelled[0]["s"].astype(object)
    )
    tables |= {"h": awkward(rng), "m": money(rng), "u": pa.Table.from_pandas(zoned)}
    for name in (*tables, "csv"):
        (folder / name).mkdir()
    for part in range(partitions):
        for name, table in tables.items():
            pq.write_table(table.slice(part * size, size), folder / name / f"{part}.parquet")
        plain[part * size :][:size].to_csv(folder / "csv" / f"{part}.csv", index=False)
    plain.to_parquet(folder / "hive", partition_cols=["k"], index=False)
    plain.to_json(folder / "lines.jsonl", orient="records", lines=True, date_format="iso")
    pd.DataFrame({"raw": [b"\xff\x00", b"a"], "list": [[1, 2], []]}).to_parquet(folder / "objects.parquet")
    for name, text in CSV_FILES.items():
        (folder / f"{name}.csv").write_bytes(text.encode())
    return plain
