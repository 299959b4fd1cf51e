"""What an earlier release stored on the local target."""

import json
from pathlib import Path

from daskup.infra.providers import LocalHeadProvider
from daskup.node.software import installed_versions
from tests.testbeds.commands import eventually
from tests.testbeds.releases import StoredStack, each_release


@each_release
def test_it_opens_and_nothing_is_replaced(project, release):
    options = {"nthreads": 1, "memoryLimit": "2GB"}
    stored = StoredStack(project, release, "local").open(gpu="none", workerOptions=options, env={"A": "b"})
    with project.edited_state() as state:  # Other versions of Python or Dask rightly restart it.
        (head,) = (each for each in state["resources"] if each["urn"].endswith("cluster-head"))
        head["inputs"]["software"] = head["outputs"]["software"] = installed_versions()
    properties = stored.properties("cluster-head")
    Path(properties["folder"]).mkdir(parents=True)
    LocalHeadProvider().create(properties)
    eventually(lambda: project.node.read_state().ready)

    assert project.preview() == {}
    assert (
        len(json.loads(project.daskup("status", "--json", "--outputs", stored.outputs).stdout)["workers"])
        == 2
    )
    project.pulumi("destroy", "--yes", "--skip-preview")
    assert not project.node_folders()


def test_a_renamed_stack_is_not_replaced(project):
    project.configure(workers=0)
    project.up()
    project.pulumi("stack", "rename", "renamed")
    assert "replace" not in project.preview().values()
