"""The example notebooks and the StackReference program, on one local stack."""

import json
import shutil
import sys
from contextlib import closing

import pytest

from tests.testbeds import downloads, notebooks
from tests.testbeds.commands import ROOT
from tests.testbeds.projects import Project

pytestmark = pytest.mark.e2e

FULL_NAME = "organization/analytics/dev"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with closing(Project(tmp_path_factory.mktemp("examples"))) as project:
        project.scaffold().with_stack().up()
        yield project


def test_the_connect_notebook_shows_outputs_but_no_key(stack, tmp_path):
    shown = notebooks.execute_example("connect.ipynb", tmp_path, stack.env | {"PULUMI_STACK": FULL_NAME})
    assert stack.outputs()["schedulerAddress"] in shown[0]["text/plain"]
    assert "PRIVATE KEY" not in json.dumps(shown)
    notebooks.assert_shows_totals(shown, 100_000)


def test_the_notebook_with_cells_on_the_head(stack):
    shown = notebooks.execute_example("cells_on_the_head.ipynb", stack.folder, stack.env)
    assert shown[0] == {"text/plain": "1,000,000 rows in pandas, on 2 workers\n"}
    notebooks.assert_shows_totals(shown, 1_000_000)
    assert "image/png" in shown[-1]


@pytest.mark.long
def test_the_forest_notebook(tmp_path):
    downloads.require(downloads.TRAINING)
    with closing(Project(tmp_path)) as project:
        project.scaffold().with_stack()
        project.configure(env={"PIP_NO_INDEX": "1"})
        project.up(env={"PYTHONPATH": downloads.TRAINING})
        env = project.env | {"PULUMI_STACK": FULL_NAME, "FOREST_ROWS": "3000"}
        shown = notebooks.execute_example("random_forest.ipynb", ROOT / "examples/notebooks", env)
    assert [each for each in shown if "image/png" in each]
    assert "Dask on CPUs" in shown[-1]["text/html"]


@pytest.mark.long
def test_another_program_uses_the_cluster_by_reference(stack, tmp_path):
    there = {"cwd": shutil.copytree(ROOT / "examples/stack_reference", tmp_path / "report")}
    (there["cwd"] / ".venv").symlink_to(sys.prefix)
    stack.pulumi("stack", "init", "nightly", **there)
    stack.pulumi("config", "set", "cluster", FULL_NAME, **there)
    stack.pulumi("up", "--yes", **there)
    assert json.loads(stack.pulumi("stack", "output", "--json", **there).stdout) == {
        "schedulerAddress": stack.outputs()["schedulerAddress"],
        "connection": "[secret]",
        "workers": 2,
    }
    stack.daskup("status", **there)
