from dataclasses import replace

import pytest

from daskup.lifecycle import Action, ClusterSpec, ClusterState, decide
from daskup.node.spec import Limits
from daskup.node.state import NodeState, RunningJob, Size, StopReason

NOW = 5000
LIMITS = Limits(cluster_workers=2, start_seconds=60, idle_seconds=None, lifetime_seconds=None)
SPEC = ClusterSpec({"its certificates": "a", "daskup:env": "{}"}, "options", LIMITS, range(2, 3))
HEAD = NodeState(pid=1, started_at=1000, revision="", ready=True)
RUNNING = ClusterState(HEAD, nodes=2)
SCALED_DOWN = ClusterState(replace(HEAD, size=Size(0, [], [], by_hand=0)), nodes=1)
QUEUED = ClusterState(NodeState(0, 0, ""))
IDLED = ClusterState(replace(HEAD, ending=StopReason("idle", "it was idle")), nodes=0)
FAILED = ClusterState(replace(HEAD, ending=StopReason("failed", "it broke")), nodes=0)
JOBS = {"own": RunningJob("a", "a.py", is_shared=False), "shared": RunningJob("b", "b.py", is_shared=True)}
NONE, SHARED, ALL = set(), {"shared"}, set(JOBS)
KEEP, SCALE, UPDATE, RESTART = Action


def limits(**changes):
    return {"limits": replace(LIMITS, **changes)}


def nodes(least, most=None):
    return {"nodes": range(least, (most or least) + 1)}


NEW_ENV = {"fixed": {**SPEC.fixed, "daskup:env": '{"A": "1"}'}}
CASES = {
    "no change": ({}, RUNNING, KEEP, None, NONE, ""),
    "a new limit": (limits(idle_seconds=5), RUNNING, UPDATE, None, NONE, ""),
    "limits that a preview lacks": ({"limits": None}, RUNNING, UPDATE, None, NONE, ""),
    "a lifetime still ahead": (limits(lifetime_seconds=4001), RUNNING, UPDATE, None, NONE, ""),
    "a lifetime that has passed": (limits(lifetime_seconds=4000), RUNNING, RESTART, None, ALL, "maxLifetime"),
    "a lifetime while queued": (limits(lifetime_seconds=60), QUEUED, UPDATE, None, NONE, ""),
    "worker options": ({"workers": "others"}, RUNNING, UPDATE, None, SHARED, "standing workers restart"),
    "a fixed part": (NEW_ENV, RUNNING, RESTART, None, ALL, "a change in daskup:env."),
    "a fixed part and the size": (NEW_ENV | nodes(3), RUNNING, RESTART, None, ALL, "daskup:env"),
    "more nodes": (nodes(5), RUNNING, SCALE, 5, NONE, "from 2 to 5 nodes"),
    "fewer nodes": (nodes(1), RUNNING, SCALE, 1, ALL, "from 2 to 1 nodes"),
    "a failed scale-up undone": ({}, ClusterState(HEAD, 4, pending=2), SCALE, 2, NONE, "from 4 to 2"),
    "a half-failed one undone": ({}, ClusterState(HEAD, 4, pending=1), SCALE, 2, ALL, "from 4 to 2"),
    "more nodes with new options": (nodes(3) | {"workers": "others"}, RUNNING, SCALE, 3, SHARED, "restart"),
    "a size changed by hand": ({}, replace(RUNNING, nodes=1), SCALE, 2, NONE, "from 1 to 2"),
    "a size that `scale` has set": ({}, SCALED_DOWN, KEEP, None, NONE, ""),
    "that size, and new settings": (nodes(2, 3), SCALED_DOWN, SCALE, 2, NONE, "from 1 to 2"),
    "a size within the range": (nodes(2, 6), replace(RUNNING, nodes=4), KEEP, None, NONE, ""),
    "a size above the range": (nodes(2, 3), replace(RUNNING, nodes=4), SCALE, 3, ALL, "from 4 to 3"),
    "a target that cannot scale": (nodes(3), ClusterState(HEAD), KEEP, None, NONE, ""),
    "no workers any more": (nodes(0), RUNNING, RESTART, None, ALL, "stops"),
    "no workers, and stopped": (nodes(0), IDLED, KEEP, None, NONE, ""),
    "damage": ({}, replace(RUNNING, damage="it lost a node"), RESTART, None, ALL, "because it lost a node"),
    "a repair": ({}, replace(RUNNING, repair="It comes back."), UPDATE, None, NONE, "comes back"),
    "stopped": ({}, IDLED, RESTART, None, NONE, ""),
    "never started": ({}, ClusterState(None), RESTART, None, NONE, ""),
}


@pytest.mark.parametrize(("changes", "state", "action", "count", "ended", "words"), CASES.values(), ids=CASES)
def test_what_an_up_does(changes, state, action, count, ended, words):
    decision = decide(SPEC, replace(SPEC, **changes), state, NOW)
    assert (decision.action, decision.nodes) == (action, count)
    assert {name for name, job in JOBS.items() if decision.ends(job)} == ended
    assert words in decision.summary if words else not decision.summary


@pytest.mark.parametrize(
    ("changes", "state", "action"),
    [
        ({}, IDLED, KEEP),
        ({}, FAILED, RESTART),
        (NEW_ENV, IDLED, RESTART),
        ({}, replace(IDLED, nodes=1), RESTART),
        ({}, ClusterState(None), RESTART),
    ],
)
def test_only_a_planned_and_whole_stop_is_no_drift(changes, state, action):
    assert decide(SPEC, replace(SPEC, **changes), state, NOW, may_stay_stopped=True).action is action
