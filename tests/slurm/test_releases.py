"""What an earlier release stored on Slurm."""

from daskup.infra.providers import SlurmJobProvider
from tests.slurm.conftest import ACTIVATE, over_ssh
from tests.testbeds import daily
from tests.testbeds.commands import eventually
from tests.testbeds.releases import StoredStack, each_release


@each_release
def test_it_opens_and_nothing_is_replaced(on_laptop, slurm, release, monkeypatch):
    stack = on_laptop
    (slurm.home / "activate").write_text(ACTIVATE)
    stored = StoredStack(stack, release, "slurm", home=slurm.home)
    stored.open(workers=2, env={"A": "b"}, slurm=over_ssh(setup=[". ~/activate"]))
    monkeypatch.setenv("PATH", slurm.laptop_env["PATH"])
    SlurmJobProvider().create(stored.properties("cluster-job"))
    eventually(lambda: len(daily.status(stack, "--outputs", stored.outputs, expect=None)["workers"]) == 2)

    assert stack.preview() == {}
    stack.pulumi("destroy", "--yes", "--skip-preview")
    assert slurm.queue() == {}
