"""Further nodes on the head's own machine. Each has an agent, a folder and one worker."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

from ..folder import NodeFolder
from ..processes import describe_exit, kill_node_processes
from ..spec import NodePlan
from ..state import Size


@dataclass
class _Neighbour:
    folder: NodeFolder
    agent: "subprocess.Popen[bytes]"
    # Its place among the plan's `neighbours`, which decides its GPU.
    slot: int
    plan: NodePlan


class Neighbours:
    def __init__(self, folder: NodeFolder, plan: Callable[[], NodePlan], started_at: float) -> None:
        """`plan` gives the head's present one."""
        self._folder, self._plan, self._started_at = folder, plan, started_at
        self._running: dict[str, _Neighbour] = {}
        self._names = (f"node-{number}" for number in count(1))
        self._failure = ""

    def resize(self, size: Size) -> bool:
        self._clear_up()
        unproven = [name for name in self._running if name not in (*size.kept, *size.released)]
        surplus = unproven[max(0, size.nodes - len(size.kept)) :]
        for name in surplus:
            self._running[name].agent.terminate()
        # A GPU is free only once its node has ended. One that has retired does so by itself.
        if surplus or self._running.keys() & set(size.released):
            return False
        self._failure = ""
        for slot in self._free_slots()[: max(0, size.nodes - len(self._running))]:
            self._start(slot)
        return True

    def look_after(self, size: Size) -> str:
        self._clear_up()
        return self._failure

    def pass_on_plan(self) -> None:
        self._clear_up()
        for neighbour in self._running.values():
            if neighbour.slot >= self._slot_count():
                if not (free := self._free_slots()):
                    continue  # It is about to retire.
                neighbour.slot = free[0]
            if (plan := self._plan_for(neighbour.slot)) != neighbour.plan:
                neighbour.folder.write_plan(plan)
                neighbour.plan = plan

    def _slot_count(self) -> int:
        return len(workers.neighbours) if (workers := self._plan().workers) else 0

    def _free_slots(self) -> list[int]:
        return sorted(set(range(self._slot_count())) - {each.slot for each in self._running.values()})

    def _plan_for(self, slot: int) -> NodePlan:
        plan = self._plan()
        assert plan.workers
        standing, of_jobs = plan.workers.neighbour_arguments
        own = replace(plan.workers, arguments=standing, job_arguments=of_jobs, count=1)
        own = replace(own, env=own.neighbours[slot], neighbours=[], neighbour_arguments=[])
        return replace(plan, scheduler=None, workers=own, results=None)

    def _start(self, slot: int) -> None:
        name, head = next(self._names), self._folder
        folder, plan = NodeFolder(head.scratch / name), self._plan_for(slot)
        shutil.rmtree(folder.path, ignore_errors=True)
        folder.path.mkdir()
        (head.logs / name).mkdir(exist_ok=True)
        for link, target in (
            (folder.agent, head.agent),
            (folder.tls, head.tls),
            (folder.logs, head.logs / name),
        ):
            link.symlink_to(target)
        folder.write_plan(plan)
        options = [f"--node={name}", f"--started-at={self._started_at}"]
        with folder.log("agent").open("ab") as log:
            agent = subprocess.Popen(
                [sys.executable, head.agent, folder.path, *options],
                env=os.environ,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._running[name] = _Neighbour(folder, agent, slot, plan)

    def _clear_up(self) -> None:
        for name, neighbour in list(self._running.items()):
            if (status := neighbour.agent.poll()) is None:
                continue
            ending = (state := neighbour.folder.read_state()) and state.ending
            if not ending:
                self._failure = f"The agent of node {name} {describe_exit(status)}."
            elif ending.failed:
                self._failure = f"Node {name} ended because {ending.reason}. See `daskup logs {name}`."
            kill_node_processes(neighbour.folder.path)
            shutil.rmtree(neighbour.folder.path, ignore_errors=True)
            del self._running[name]
