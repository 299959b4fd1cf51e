"""The backend of the ssh target."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import cached_property

from pydantic import BaseModel

from daskup.backends.base import Backend, Launch
from daskup.backends.file_store import FileStore
from daskup.backends.logs import Logs, StoredLogs
from daskup.backends.shell.login import CommandError, LoginError, script_of
from daskup.backends.shell.setup import setup_files
from daskup.backends.shell.store import SiteStore, release_folder
from daskup.backends.shell.tunnel import tunnel
from daskup.backends.ssh import layout
from daskup.backends.ssh.environment import Environment, install
from daskup.backends.ssh.host import Host, in_parallel
from daskup.backends.ssh.logs import HostLogs
from daskup.backends.waiting import wait_until
from daskup.errors import ClusterError
from daskup.lifecycle import ClusterState
from daskup.node.archive import build_archive, build_program
from daskup.node.packages.guard import INDEX_VARIABLE
from daskup.node.spec import WorkersCommand
from daskup.node.state import NodeState, StopReason
from daskup.node.stored import from_stored

_LAUNCHER_SOURCES = (
    "node/**/*.py",
    "backends/shell/network.py",
    "backends/ssh/layout.py",
    "backends/ssh/launcher/*.py",
)
_LOOK_SECONDS = 3


class Role(BaseModel):
    """What one host is to do. A stored format."""

    workers: int
    # Whether it comes and goes with the work.
    is_further: bool = False
    # None where it has a Python of its own.
    environment: Environment | None = None


class SshBackend(Backend):
    poll_seconds = 0.25
    has_own_store = False
    _obstacles = ""
    _looked_at = 0.0

    @cached_property
    def hosts(self) -> list[Host]:
        """The head first."""
        names = self._locator["hosts"]
        return [Host(name, self._locator["folder"], not place) for place, name in enumerate(names)]

    @property
    def head(self) -> Host:
        return self.hosts[0]

    def start(self, launch: Launch) -> Mapping[str, str]:
        self._install(launch)
        self.stop()
        self._start_on(self.head, launch, {})

        def has_begun() -> bool:
            if not self.head.runs():
                raise ClusterError(f"The head did not start on {self.head.name}:\n{self.head.last_words()}")
            return self.head.recorded_state() is not None

        wait_until(has_begun, f"The head did not start on {self.head.name}", launch.limits.start_seconds, 0.1)
        self._start_missing(launch)
        return {}

    def update(self, launch: Launch) -> None:
        self._install(launch)
        self._start_missing(launch)

        def hand_over(host: Host) -> None:
            host.write({layout.TEMPLATE: (template := self._template_for(host, launch))})
            digest = hashlib.sha256(template.encode()).hexdigest()
            wait_until(
                lambda: digest in host.read(layout.TEMPLATE_IN_USE).values() or not host.runs(),
                f"Host {host.name} did not take up the new settings",
            )

        _on_all(hand_over, self.hosts)

    def stop(self, reason: StopReason | None = None) -> None:
        """Another host that is out of reach stops once it misses the head, so that is no failure."""
        head = self.head
        try:
            state = head.recorded_state()
            if was_running := reason and head.runs() and not (state and state.ending):
                with suppress(CommandError):  # A full disk must not keep it running.
                    head.write({"stop-reason.json": json.dumps(asdict(reason))})
            head.end_processes()
            if was_running and (state := head.recorded_state()):
                with suppress(CommandError):
                    ended = replace(state, ready=False, ending=reason, ended_at=time.time())
                    head.write({"state.json": json.dumps(asdict(ended))})
        finally:
            outcomes = in_parallel(Host.end_processes, self.hosts[1:])
            self._obstacles = " ".join(str(each) for each in outcomes if each)

    def state(self) -> ClusterState:
        head = self._read_head()
        troubles = self._troubles() if head and not head.ending else []
        return ClusterState(head, repair=" ".join(troubles) or None)

    def head_state(self) -> NodeState | None:
        with suppress(ClusterError):
            return self._read_head()
        return None

    def start_phase(self) -> str:
        if time.monotonic() - self._looked_at > _LOOK_SECONDS:
            self._obstacles, self._looked_at = " ".join(self._troubles()), time.monotonic()
        return super().start_phase()

    def start_obstacles(self) -> str:
        return self._obstacles

    @contextmanager
    def connect(self) -> Iterator[str]:
        if not (ports := self.head.read(layout.PORTS)):
            raise ClusterError("Its scheduler has not started.")
        port = json.loads(ports[layout.PORTS])["scheduler_port"]
        with tunnel(self.head.login, ["127.0.0.1"], port) as near:
            yield f"tls://127.0.0.1:{near}"

    def logs(self) -> Logs:
        return StoredLogs(HostLogs(self.hosts))

    def files(self) -> FileStore:
        return SiteStore(self.head.login, f"{self.head.folder}/jobs")

    def release_files(self, is_empty: bool) -> str:
        return release_folder(self.head.login, self.head.folder, is_empty)

    def describe_remains(self) -> str:
        doubt = f" Not every host could be asked. {self._obstacles}" if self._obstacles else ""
        logs = f"{self.head.name}:{self.head.given_folder}/logs"
        return f"The GPUs are free, but daskup cannot end a rented machine's bill.{doubt} Logs: {logs}"

    def _read_head(self) -> NodeState | None:
        is_alive = self.head.runs()  # Asked first: an agent records its ending before it exits.
        if (state := self.head.recorded_state()) and not (is_alive or state.ending):
            ending = StopReason("failed", f"host {self.head.name} was restarted, or its agent was killed")
            return replace(state, ready=False, ending=ending)
        return state

    def _troubles(self) -> list[str]:
        """A sentence for each other host that cannot serve."""

        def look(host: Host) -> str:
            if not host.runs():
                said = host.last_words().rpartition("\n")[2]
                why = f"stopped: {said}" if said else "was restarted, or its agent was killed"
                return f"Host {host.name} {why}. `daskup up` brings it back."
            ending = (state := host.recorded_state()) and state.ending
            return f"Host {host.name} failed, as {ending.reason}." if ending and ending.failed else ""

        found = zip(self.hosts[1:], in_parallel(look, self.hosts[1:]), strict=True)
        return [
            f"Host {host.name} is out of reach. {each}" if isinstance(each, LoginError) else str(each)
            for host, each in found
            if each
        ]

    def _roles(self, launch: Launch) -> dict[Host, Role]:
        return dict(
            zip(self.hosts, map(Role.model_validate, json.loads(launch.details["roles"])), strict=True)
        )

    def _install(self, launch: Launch) -> None:
        _on_all(lambda host: host.login.call("make_folder", host.folder), self.hosts)
        wanted = [(host, role.environment) for host, role in self._roles(launch).items() if role.environment]
        install(wanted, launch.plans["head"].env.get(INDEX_VARIABLE, ""), launch.progress)

    def _start_missing(self, launch: Launch) -> None:
        ports = self.head.read(layout.PORTS)

        def start(host: Host) -> None:
            ending = (state := host.recorded_state()) and state.ending
            if not host.runs() or (ending and ending.failed):
                host.end_processes()
                self._start_on(host, launch, ports)

        _on_all(start, self.hosts[1:])

    def _start_on(self, host: Host, launch: Launch, ports: Mapping[str, str]) -> None:
        roles, details = self._roles(launch), launch.details
        environment = roles[host].environment
        python_folder = f"{environment.folder_on(host)}/bin" if environment else ""
        variables = {"section": "ssh", "node": host.name, "python_folder": python_folder}
        keys = {
            name: text
            for name, text in details["tls"].items()
            if host is self.head or "scheduler" not in name
        }
        host.login.call("clear_run", host.folder)
        host.write(
            {
                **setup_files(json.loads(details["setup"]), variables),
                **{f"tls/{name}": text for name, text in keys.items()},
                **ports,
                "start.sh": script_of(__name__, "start.sh"),
                "agent.zip": build_archive(),
                layout.LAUNCHER: build_program(_LAUNCHER_SOURCES, "daskup.backends.ssh.launcher"),
                layout.TEMPLATE: self._template_for(host, launch),
            }
        )
        further = [each.node for each, role in roles.items() if role.is_further]
        launcher = [
            f"{host.folder}/{layout.LAUNCHER}",
            host.folder,
            f"--node={host.node}",
            "--further",
            *further,
        ]
        host.detach(
            "launcher", layout.LAUNCHER_LOG, "bash", f"{host.folder}/start.sh", host.folder, *launcher
        )

    def _template_for(self, host: Host, launch: Launch) -> str:
        plan = launch.plans["head"]
        if host is not self.head:
            own = json.loads(launch.details["commands"])[self.hosts.index(host) - 1]
            plan = replace(launch.plans["node"], workers=own and from_stored(WorkersCommand, own))
        return json.dumps(plan.to_dict(), sort_keys=True)


def _on_all(step: Callable[[Host], object], hosts: list[Host]) -> None:
    if failures := [str(each) for each in in_parallel(step, hosts) if isinstance(each, ClusterError)]:
        raise ClusterError("\n".join(failures))
