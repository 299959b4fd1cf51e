"""The results as Markdown tables."""

import statistics
from collections.abc import Iterable, Iterator

from .engines import VARIANTS
from .runs import Result

NAMES = {
    "cudf": "cuDF alone",
    "daskup": "daskup",
    "stock": "stock Dask-CUDA",
    "cpu": "CPU Dask",
    "capped": "daskup, 16 GB",
    "tls": "two workers, TLS",
    "ucx": "two workers, UCX",
    "defaults": "the defaults",
    "no-async": "no async allocator",
    "no-spill": "no spilling",
    "no-sizing": "no sizing",
    "no-fusing": "no fusing",
    "four-readers": "4 reading threads",
}


def warm(result: Result) -> float | None:
    """The median after the first run. For a case that was cut off, its limit: a lower bound."""
    if result.error:
        return None
    return result.cut_off or statistics.median(result.seconds[1:] or result.seconds)


def _cell(result: Result | None) -> str:
    if result is None:
        return ""
    if result.error:
        return "failed"
    if result.cut_off:
        return f"over {result.cut_off:g}"
    cold, *later = result.seconds
    if not later:
        return f"{cold:.3g}, once"
    spread = f" ±{(max(later) - min(later)) / 2 / statistics.median(later):.0%}" if later[1:] else ""
    return f"{warm(result):.3g}{spread} ({cold:.2g})"


def _ratio(slow: Result | None, fast: Result | None) -> str:
    if not (slow and fast and (above := warm(slow)) and (below := warm(fast))) or fast.cut_off:
        return ""
    return f"{'over ' if slow.cut_off else ''}{above / below:.{0 if above > 10 * below else 1}f}"


def _table(title: str, header: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    if filled := [row for row in rows if any(row[1:])]:
        yield f"\n{title}\n"
        for row in (header, ["---"] * len(header), *filled):
            yield f"| {' | '.join(row)} |"


def _profile(result: Result) -> list[str]:
    """Of the middle one of the warm runs."""
    runs = sorted(range(len(result.seconds))[1:] or [0], key=result.seconds.__getitem__)
    tasks, *parts = result.profiles[runs[len(runs) // 2]].values()
    return [f"{tasks:.0f}", *(f"{max(0, seconds) * 1000:.0f}" for seconds in parts)]


def _times(title: str, results: list[Result]) -> Iterator[str]:
    found = {(each.engine, each.case): each for each in results}
    names = [name for name in NAMES if any(each.engine == name for each in results)]
    cases = dict.fromkeys(each.case for each in results)
    lines = [[case, *(_cell(found.get((name, case))) for name in names)] for case in cases]
    for label, kind in (("peak GPU, GB", "gpu_bytes"), ("peak host, GB", "host_bytes")):
        peaks = (max(getattr(each, kind) for each in results if each.engine == name) for name in names)
        lines.append([label, *(f"{peak / 1e9:.0f}" for peak in peaks)])
    header = ["", *map(NAMES.__getitem__, names)]
    return _table(f"{title}. Seconds: warm median ± half the range (cold).", header, lines)


def tables(results: list[Result]) -> Iterator[str]:
    found = {(each.engine, each.rows, each.case): each for each in results}
    sizes, cases = sorted({each.rows for each in results}), list(dict.fromkeys(each.case for each in results))
    usual = sizes[0]
    varied = [each for each in results if each.engine in VARIANTS]
    for rows in sizes:
        if own := [each for each in results if each.rows == rows and each not in varied]:
            yield from _times(f"{rows:,} rows", own)
    if varied:
        yield from _times(f"{usual:,} rows, with one setting changed", varied)

    pairs = {
        "daskup / cuDF": (("daskup", usual), ("cudf", usual)),
        "stock / daskup": (("stock", usual), ("daskup", usual)),
        "CPU / daskup": (("cpu", usual), ("daskup", usual)),
        "ten times the rows": (("daskup", 10 * usual), ("daskup", usual)),
        "TLS / UCX": (("tls", usual), ("ucx", usual)),
    }
    ratios = (
        [case, *(_ratio(found.get((*slow, case)), found.get((*fast, case))) for slow, fast in pairs.values())]
        for case in cases
    )
    yield from _table("Ratios of the warm times.", ["", *pairs], ratios)
    profiles = (
        [each.case if each.engine == "daskup" else f"{each.case}, {NAMES[each.engine]}", *_profile(each)]
        for each in results
        if each.profiles and each.rows == usual and each.engine in ("daskup", "tls", "ucx")
    )
    parts = ["Tasks", "Before the first", "Inside tasks", "Transfers", "The rest"]
    yield from _table("Milliseconds of one warm run on daskup.", ["", *parts], profiles)
