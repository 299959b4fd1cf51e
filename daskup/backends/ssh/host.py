"""One host, through the user's own ssh."""

import json
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

from daskup.backends.shell.login import Login, script_of
from daskup.backends.ssh import layout
from daskup.backends.waiting import comes_true
from daskup.errors import ClusterError
from daskup.node.deadlines import STOP_SECONDS
from daskup.node.state import NodeState

T = TypeVar("T")
R = TypeVar("R")

# By default an SSH server, such as a jump host's, drops logins beyond ten at once.
_AT_ONCE = 8
_KILL_SECONDS = 20


def in_parallel(step: Callable[[T], R], things: Iterable[T]) -> list[R | ClusterError]:
    """A failure takes the place of its result, so that one host does not hide the others."""

    def attempt(thing: T) -> R | ClusterError:
        try:
            return step(thing)
        except ClusterError as error:
            return error

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        return list(threads.map(attempt, things))


def login_to(host: str) -> Login:
    login = Login(host)
    login.load(script_of(__name__, "commands.sh"))
    return login


class Host:
    def __init__(self, name: str, cluster_folder: str, is_head: bool) -> None:
        self.name, self.login = name, login_to(name)
        self.node = layout.HEAD if is_head else layout.node_name(name)
        # Each node has its own, since the hosts may share their homes.
        self.given_folder = f"{cluster_folder}-{self.node}"

    @cached_property
    def folder(self) -> str:
        return self.login.expand(self.given_folder)

    def read(self, *patterns: str) -> dict[str, str]:
        return self.login.read(self.folder, *patterns)

    def write(self, files: Mapping[str, str | bytes]) -> None:
        self.login.write(self.folder, files)

    def recorded_state(self) -> NodeState | None:
        text = self.read("state.json").get("state.json")
        return NodeState.from_dict(json.loads(text)) if text else None

    def detach(self, name: str, log: str, *command: str) -> None:
        """The command must name the folder."""
        self.login.call("detach", self.folder, name, f"{self.folder}/{log}", *command)

    def runs(self, name: str = "launcher") -> bool:
        return bool(self.login.call("pid_of", self.folder, name))

    def last_words(self, log: str = layout.LAUNCHER_LOG) -> str:
        return "\n".join(self.read(log).get(log, "").strip().splitlines()[-12:])

    def processes(self) -> list[str]:
        return self.login.call("processes_of", self.folder).decode().split()

    def end_installation(self) -> None:
        self.login.call("end_installation", self.folder)

    def end_processes(self) -> None:
        """The launcher gets the time of an orderly stop."""
        self.login.call("ask_to_end", self.folder)
        comes_true(lambda: not self.runs(), STOP_SECONDS, 0.1)

        def have_gone() -> bool:
            if left := self.processes():
                self.login.call("kill", *left)
            return not left

        if not comes_true(have_gone, _KILL_SECONDS, 0.1):
            raise ClusterError(
                f"These processes on {self.name} would not die: {', '.join(self.processes())}."
            )
