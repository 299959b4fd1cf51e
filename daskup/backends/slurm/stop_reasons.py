"""Why a job ended, from its files and from Slurm, which forgets it within minutes."""

import json
import re
from collections.abc import Mapping

from daskup.backends.batch_system import QueuedJob
from daskup.backends.slurm import layout
from daskup.node.state import NodeState, StopReason

_BY_STATE = {
    "TIMEOUT": ("lifetime", "reached its time limit"),
    "DEADLINE": ("lifetime", "reached its deadline"),
    "PREEMPTED": ("preempted", "was preempted"),
    "CANCELLED": ("requested", "was cancelled"),
    "NODE_FAIL": ("failed", "lost a node"),
    "BOOT_FAIL": ("failed", "had a node that did not boot"),
    "OUT_OF_MEMORY": ("failed", "ran out of memory; raise daskup:slurm.memory"),
}
_STATE_IN_OUTPUT = {"TIME LIMIT": "TIMEOUT", "PREEMPTION": "PREEMPTED", "NODE FAILURE": "NODE_FAIL"}
_KILLED = re.compile(
    r"\*\*\* JOB \d+ ON \S+ CANCELLED AT \S+(?: DUE TO (TIME LIMIT|PREEMPTION|NODE FAILURE))?"
)
HEAD_STATE = f"nodes/head/{layout.STATE}"


def find_ending(files: Mapping[str, str], job: QueuedJob | None, has_left: bool) -> StopReason | None:
    """`files` are those of the run. The agents see Slurm's signal only as Dask's death, so it comes first."""
    states = {
        name: NodeState.from_dict(json.loads(text))
        for name, text in files.items()
        if name.endswith(layout.STATE)
    }
    own = states[HEAD_STATE].ending if HEAD_STATE in states else None
    if own and own.cause in ("idle", "lifetime"):
        return own
    output = files.get(layout.OUTPUT, "")
    subject = f"its Slurm job {job.id if job else files.get(layout.JOB_ID, '')}".strip()
    killed = _KILLED.search(output)
    state = killed and _STATE_IN_OUTPUT.get(killed[1], "CANCELLED")
    state = job.state if job and job.state in _BY_STATE else state
    if layout.VERDICT in files and (state or has_left):
        return NodeState.from_dict(json.loads(files[layout.VERDICT])).ending
    if state:
        return StopReason(_BY_STATE[state][0], f"{subject} {_BY_STATE[state][1]}")
    failures = [each for each in states.values() if each.ending and each.ending.failed]
    if failures:
        return min(failures, key=lambda each: each.ended_at or 0).ending
    if own or not has_left:
        return own
    if output.strip():
        return StopReason("failed", f"{subject} ended", "\n".join(output.strip().splitlines()[-12:]))
    if HEAD_STATE in states:
        return StopReason("failed", f"{subject} ended without a word; its first node was probably lost")
    if job:
        advice = "do the compute nodes see daskup:slurm.directory?"
        return StopReason("failed", f"{subject} ended as {job.state} and wrote no output; {advice}")
    return StopReason("requested", f"{subject} left the queue before it wrote anything")
