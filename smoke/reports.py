"""The report as a table, as JSON and as JUnit XML."""

import json
import re
from collections import Counter
from dataclasses import asdict
from xml.etree import ElementTree

from rich.table import Column, Table
from rich.text import Text

from daskup.smoke.results import Report, Status

_STYLES = {"pass": "green", "warn": "yellow", "fail": "bold red", "skip": "dim"}
_WORDS: dict[Status, str] = {
    "pass": "passed",
    "warn": "passed with a warning",
    "fail": "failed",
    "skip": "skipped",
}
_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def as_table(report: Report) -> Table:
    columns = ("check", "status", Column("seconds", justify="right"), Column("detail", overflow="fold"))
    table = Table(*columns, box=None, pad_edge=False)
    for check in report.checks:
        status = Text(check.status, _STYLES[check.status])
        table.add_row(check.name, status, f"{check.seconds:.2f}", Text(check.detail))
    return table


def summary(report: Report) -> str:
    counts = Counter(check.status for check in report.checks)
    tally = ", ".join(f"{counts[status]} {word}" for status, word in _WORDS.items() if status in counts)
    engine = (
        "GPU cluster, with cuDF" if report.engine == "cudf" else "CPU cluster, with pandas; no GPU was tested"
    )
    return f"Smoke {'passed' if report.ok else 'FAILED'} on a {engine}: {tally}."


def as_json(report: Report) -> str:
    return json.dumps({"ok": report.ok, **asdict(report)}, indent=2)


def as_junit(report: Report) -> bytes:
    counts = Counter(check.status for check in report.checks)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name="daskup smoke",
        tests=str(len(report.checks)),
        failures=str(counts["fail"]),
        errors="0",
        skipped=str(counts["skip"]),
        time=f"{sum(check.seconds for check in report.checks):.3f}",
    )
    ElementTree.SubElement(
        ElementTree.SubElement(suite, "properties"), "property", name="engine", value=report.engine
    )
    for check in report.checks:
        detail = _NOT_XML.sub("\ufffd", check.detail)
        case = ElementTree.SubElement(
            suite, "testcase", classname=f"smoke.{report.engine}", name=check.name, time=str(check.seconds)
        )
        if check.status in ("fail", "skip"):
            ElementTree.SubElement(case, "failure" if check.status == "fail" else "skipped", message=detail)
        ElementTree.SubElement(case, "system-out").text = f"{check.status}: {detail}"
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
