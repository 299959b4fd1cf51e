"""Why a job ended, from its files and from the batch system, which forgets it within minutes."""

import json
from collections.abc import Mapping

from daskup.backends.batch import layout
from daskup.backends.batch.system import BatchSystem, QueuedJob
from daskup.backends.shell.setup import SETUP_FAILURE
from daskup.node.state import NodeState, StopReason

HEAD_STATE = f"nodes/head/{layout.STATE}"


def find_ending(
    system: type[BatchSystem], files: Mapping[str, str], job: QueuedJob | None, has_left: bool
) -> StopReason | None:
    """`files` are those of the run. The system's word comes first, as agents see only Dask's death."""
    states = {
        name: NodeState.from_dict(json.loads(text))
        for name, text in files.items()
        if name.endswith(layout.STATE)
    }
    own = states[HEAD_STATE].ending if HEAD_STATE in states else None
    if own and own.cause in ("idle", "lifetime"):
        return own
    output = files.get(layout.output(system.section), "")
    subject = f"its {system.name} job {job.id if job else files.get(layout.JOB_ID, '')}".strip()
    by_system = system.ending_of(job, output)
    if layout.VERDICT in files and (by_system or has_left):
        return NodeState.from_dict(json.loads(files[layout.VERDICT])).ending
    if by_system:
        return StopReason(by_system[0], f"{subject} {by_system[1]}")
    last_words = StopReason("failed", f"{subject} ended", "\n".join(output.strip().splitlines()[-12:]))
    if SETUP_FAILURE.search(output):  # The other nodes know only that they were ended.
        return last_words
    failures = [each for each in states.values() if each.ending and each.ending.failed]
    if failures:
        return min(failures, key=lambda each: each.ended_at or 0).ending
    if own or not has_left:
        return own
    if output.strip():
        return last_words
    if HEAD_STATE in states:
        return StopReason("failed", f"{subject} ended without a word; its first node was probably lost")
    if job:
        advice = f"do the compute nodes see daskup:{system.section}.directory?"
        return StopReason("failed", f"{subject} ended as {job.state} and wrote no output; {advice}")
    return StopReason("requested", f"{subject} left the queue before it wrote anything")
