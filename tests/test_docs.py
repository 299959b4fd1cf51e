import re
import runpy
import sys

import pytest

from daskup.backends.registry import TARGETS
from tests.testbeds.commands import ROOT, execute

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_references_are_what_the_code_says():
    for page, text in runpy.run_path(ROOT / "docs/generate_reference.py")["render"]().items():
        assert page.read_text() == text, "run python docs/generate_reference.py"


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("target", TARGETS)
def test_every_targets_page_has_the_same_order(target):
    common = ["Before you start", "What it makes", "Reaching the cluster", "Changes", "Stopping", "Results"]
    assert re.findall(r"(?m)^## (.*)", (ROOT / f"docs/{target}.md").read_text())[:6] == common


def test_the_site_builds_with_no_broken_link(tmp_path):
    execute(sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path, cwd=ROOT)
    assert "ec2:RunInstances" in (tmp_path / "examples/aws/deployer-policy.json/index.html").read_text()


def test_the_readmes_script_and_output_are_those_that_the_tutorial_proves():
    readme, tutorial = ((ROOT / name).read_text() for name in ("README.md", "docs/tutorial.md"))
    script, output = re.search(r"(?s)```python\n(.*?)```\s+```console\n[^\n]*\n(.*?)```", readme).groups()
    assert (script in tutorial, output in tutorial) == (True, True)
