"""Starts, changes and stops the head's agent on this machine."""

import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from daskup.backends.waiting import comes_true
from daskup.errors import ClusterError
from daskup.node.archive import build_archive
from daskup.node.deadlines import STOP_SECONDS
from daskup.node.folder import NodeFolder, write_private
from daskup.node.processes import NODE_VARIABLE, kill_node_processes, log_excerpt
from daskup.node.spec import NodePlan
from daskup.node.state import NodeState, StopReason
from daskup.program_variables import inherited_by_nodes

# Pulumi's variables hold the passphrase. The others would override the stack's settings unseen.
_NOT_INHERITED = ("PULUMI_", "DASK_", "CUDF_SPILL")
_PATIENCE_SECONDS = 30
_PAUSE = 0.02


def head_state(folder: NodeFolder) -> NodeState | None:
    alive = folder.has_agent()  # Asked first: an agent records its ending before it lets go of the lock.
    state = folder.read_state()
    if state and not alive and not state.ending:
        ending = StopReason("failed", "its agent was killed, or the machine restarted")
        return replace(state, ready=False, ending=ending)
    return state


def is_running(folder: NodeFolder) -> bool:
    state = head_state(folder)
    return state is not None and state.ending is None


def start_head(folder: NodeFolder, python: str, plan: NodePlan, tls_files: Mapping[str, str]) -> None:
    """Start afresh. Returns once the agent runs or has ended; whether the cluster works is asked later."""
    stop_head(folder)
    folder.state.unlink(missing_ok=True)
    folder.stop_reason.unlink(missing_ok=True)
    for each in (folder.scratch, *filter(Path.is_dir, folder.logs.glob("*"))):
        shutil.rmtree(each, ignore_errors=True)
    folder.logs.mkdir(exist_ok=True)
    folder.tls.mkdir(mode=0o700, exist_ok=True)
    for name, content in tls_files.items():
        write_private(folder.tls / name, content)
    write_private(folder.agent, build_archive())
    folder.write_plan(plan)

    env = {name: value for name, value in inherited_by_nodes().items() if not name.startswith(_NOT_INHERITED)}
    with folder.log("agent").open("ab") as log:
        log_start = log.tell()
        agent = subprocess.Popen(
            [python, folder.agent, folder.path, "--node=head"],
            env=env | {NODE_VARIABLE: str(folder.path)},
            cwd=folder.path,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    threading.Thread(target=agent.wait, daemon=True).start()
    comes_true(lambda: folder.state.exists() or agent.returncode is not None, _PATIENCE_SECONDS, _PAUSE)
    if not folder.state.exists():
        agent.kill()
        raise ClusterError(f"The node agent did not start:\n{log_excerpt(folder.log('agent'), log_start)}")


def change_head(folder: NodeFolder, plan: NodePlan) -> None:
    """Returns once the agent has taken up the plan, so that no old worker is counted afterwards."""

    def settled() -> bool:
        state = head_state(folder)
        return state is None or state.ending is not None or state.revision == plan.revision

    folder.write_plan(plan)
    if not comes_true(settled, _PATIENCE_SECONDS, _PAUSE):
        raise ClusterError(f"The node agent did not take up the new settings. See {folder.log('agent')}.")


def stop_head(folder: NodeFolder) -> None:
    if (state := folder.read_state()) and folder.has_agent():
        with suppress(ProcessLookupError):
            os.kill(state.pid, signal.SIGTERM)
        comes_true(lambda: not folder.has_agent(), STOP_SECONDS, _PAUSE)
    if survivors := kill_node_processes(folder.path):
        raise ClusterError(f"These processes of the cluster would not die: {survivors}.")
