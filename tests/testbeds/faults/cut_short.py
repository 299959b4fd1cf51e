"""`up` and `destroy` that do not get to finish, and a cluster that goes without Pulumi."""

import json

from daskup.infra.interrupted import id_of, is_ours
from daskup.program_variables import DISCARD_RESULTS
from tests.testbeds.commands import eventually
from tests.testbeds.faults import means

WHILE_WAITING = (" s] ", "Ctrl-C")


def _interrupt_each_phase(rig, command, phases):
    """Each run goes on from where the last one ended."""
    stack = rig.stack
    for trigger, how in phases:
        said = means.interrupt(stack, command, trigger, how)
        if how == "kill":
            said = stack.daskup(command, "--yes", expect="failure").output
            assert "`daskup unlock" in said
        if (trigger, how) == WHILE_WAITING:
            assert "The wait was interrupted" in said
        assert "Traceback" not in said
        if "`daskup unlock" in said:
            stack.daskup("unlock", "--yes")
        assert not json.loads(stack.pulumi("stack", "export").stdout)["deployment"].get("pending_operations")


def up_and_destroy_are_interrupted(rig):
    _interrupt_each_phase(rig, "up", rig.up_phases)
    rig.up()
    assert len(rig.status()["workers"]) == len(rig.processes("spawn_main")) == 2
    _interrupt_each_phase(rig, "down", rig.destroy_phases)
    rig.stack.daskup("down", "--yes")
    assert not rig.leftovers()
    eventually(lambda: not rig.processes(), 30)


def unlock_would_find_every_resource(stack):
    """Returns the kinds for which it gives no id."""
    resources = json.loads(stack.pulumi("stack", "export", "--show-secrets").stdout)["deployment"][
        "resources"
    ]
    unfound = set()
    for each in resources:
        if not each["type"].startswith(("pulumi", "daskup")):
            assert is_ours(each, resources), each["urn"]
            found = id_of(each, [other for other in resources if other is not each])
            assert found in (each["id"], None), each["urn"]
            unfound |= set() if found else {each["type"].rpartition(":")[2]}
    return unfound


def the_cluster_is_deleted_by_hand(rig):
    rig.delete_by_hand()
    eventually(lambda: not rig.processes(), 90)
    assert "Traceback" not in rig.daskup("smoke", expect=1).output
    rig.stack.pulumi("refresh", "--yes", "--skip-preview")
    rig.stack.pulumi("destroy", "--yes", "--skip-preview", env={DISCARD_RESULTS: "1"})
    assert not rig.leftovers()
