"""Asks the hosts what they have, and whether they reach each other. It leaves nothing on them."""

import ipaddress
import json
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import BaseModel

from daskup.backends.shell.login import CommandError, script_of
from daskup.backends.shell.setup import setup_files
from daskup.backends.ssh import host as ssh_host
from daskup.backends.ssh.host import in_parallel, login_to
from daskup.backends.ssh.settings import SshSettings
from daskup.errors import ClusterError
from daskup.settings.values import BadValueError


class Gpu(NamedTuple):
    number: str
    # Text such as [N/A] where the GPU has no memory of its own.
    mebibytes: str
    driver: str
    name: str


class Facts(BaseModel):
    """As daskup/backends/ssh/probe.py gives them."""

    system: str
    python: tuple[int, int]
    # By the minor version.
    pythons: dict[int, str]
    executable: str
    versions: dict[str, str]
    gpus: list[Gpu]
    capabilities: list[float]
    visible: str | None
    free_bytes: int
    is_writable: bool
    environments: list[str]
    addresses: dict[str, str]
    ends_at_logout: bool


class Surveyor:
    def __init__(self, name: str, section: SshSettings) -> None:
        self.name, self.login = name, login_to(name)
        self._section = section
        self._folder = ""

    def describe(self) -> Facts:
        self._folder = self.login.call("temporary_folder").decode().strip()
        scripts = {name: script_of(ssh_host.__name__, name) for name in ("probe.py", "start.sh")}
        variables = {"section": "ssh", "node": self.name, "python_folder": ""}
        self.login.write(self._folder, scripts | setup_files(self._section.setup, variables))
        return Facts.model_validate(self._ask("describe", self._section.directory))

    def listen(self) -> tuple[int, str]:
        """Returns a port, and the word that it says."""
        return self._ask("listen", word := secrets.token_hex(8), self._folder), word

    def reach(self, places: Sequence[tuple[str, int, str]]) -> list[str | None]:
        return list(self._ask("reach", places))

    def clear_up(self) -> None:
        if self._folder:
            with suppress(ClusterError):
                self.login.call("remove_folder", self._folder)

    def _ask(self, function: str, *arguments: object) -> Any:
        try:
            said = self.login.call("probe", self._folder, function, json.dumps(arguments))
        except CommandError as error:
            raise CommandError(
                "there is no Python 3.8 or later" if error.status == 127 else str(error), error.status
            ) from None
        return json.loads(said.splitlines()[-1])


def address_of_head(hosts: Sequence[Surveyor], head: Facts, interface: str | None) -> str:
    """One that all other hosts reach. They must also reach each other, at the addresses that lead there."""
    ports: list[tuple[int, str]] = _all(in_parallel(Surveyor.listen, hosts))
    offered = [
        ipaddress.ip_address(each) for name, each in head.addresses.items() if interface in (None, name)
    ]
    offered.sort(key=lambda each: (not each.is_private, each))
    addresses = [str(each) for each in offered if not each.is_loopback]
    seen = _all(in_parallel(lambda host: host.reach([(each, *ports[0]) for each in addresses]), hosts[1:]))
    fix = "open all TCP ports between the hosts, join them with a VPN, or list only one"
    if not (shared := [place for place in range(len(addresses)) if all(own[place] for own in seen)]):
        cut_off = [host.name for host, own in zip(hosts[1:], seen, strict=True) if not any(own)]
        who = ", ".join(cut_off) or "some hosts"
        raise BadValueError(
            f"{who} cannot reach {hosts[0].name} at {' or '.join(addresses) or 'any address'}", fix
        )
    own_addresses = [addresses[shared[0]], *(own[shared[0]] for own in seen)]
    places = [(address, *port) for address, port in zip(own_addresses, ports, strict=True)]
    gaps = [
        f"{host.name} cannot reach {other.name} at {address}"
        for host, own in zip(hosts, _all(in_parallel(lambda host: host.reach(places), hosts)), strict=True)
        for other, address, found in zip(hosts, own_addresses, own, strict=True)
        if not found
    ]
    if gaps:
        raise BadValueError("; ".join(gaps[:5]), fix)
    return addresses[shared[0]]


def _all(outcomes: Sequence[Any]) -> list[Any]:
    if failure := next((each for each in outcomes if isinstance(each, ClusterError)), None):
        raise BadValueError(str(failure), "try again")
    return list(outcomes)
