"""The warm times at the usual size, as a picture."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from .report import NAMES, warm
from .runs import Result

_COLOURS = {"cudf": "#555555", "daskup": "#0072b2", "stock": "#e69f00", "cpu": "#cc79a7"}


def draw(results: list[Result], path: Path) -> None:
    rows = min(each.rows for each in results)
    shown = [each for each in results if each.rows == rows and each.engine in _COLOURS and not each.error]
    cases = sorted({each.case for each in shown}, reverse=True)
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for engine, colour in _COLOURS.items():
        for marker, is_cut in (("o", False), (">", True)):
            own = [each for each in shown if each.engine == engine and bool(each.cut_off) == is_cut]
            if own:
                places = [cases.index(each.case) for each in own]
                label = NAMES[engine] + (", cut off" if is_cut else "")
                axes.scatter(list(map(warm, own)), places, c=colour, marker=marker, label=label, zorder=2)
    axes.set(xscale="log", xlabel=f"Seconds for {rows:,} rows, warm")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(cases)), cases)
    axes.grid(color="#e5e5e5")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "daskup"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None, "Type": None})
