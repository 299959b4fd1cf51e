"""Holds the settings against the hosts, and lists all problems at once."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from daskup import release
from daskup.backends.shell.login import LoginError
from daskup.backends.shell.tunnel import forwarding_refusal
from daskup.backends.ssh.environment import NEEDS_OF_EXTRA, Environment, requirements_with
from daskup.backends.ssh.host import in_parallel
from daskup.backends.ssh.settings import SshSettings
from daskup.errors import ClusterError, Problem
from daskup.infra.ssh.shares import Shares, share_out
from daskup.infra.ssh.survey import Facts, Surveyor, address_of_head
from daskup.node.software import library_of
from daskup.settings.hardware import GpuModel, misfits, unused_on_cpu
from daskup.settings.model import Settings
from daskup.settings.parse import Findings
from daskup.settings.scaling import path_of_ceiling, scaling_problems
from daskup.settings.values import UNKNOWN, BadValueError, format_size

LOOPBACK = "127.0.0.1"
_HOSTS, _SETUP, _DIRECTORY = (f"daskup:ssh.{name}" for name in ("hosts", "setup", "directory"))
_GET_PYTHON = "put one such as python3.12 on the PATH of a bash login there, as `uv python install 3.12` does"
_GIB = 2**30
# For the logs and results, and for an environment without and with RAPIDS.
_LEAST_DISK, _CPU_DISK, _GPU_DISK = _GIB, 2 * _GIB, 15 * _GIB


@dataclass(frozen=True)
class Site:
    workers: int
    shares: Shares
    head_address: str
    # For each host. With CPU workers they have no devices.
    devices: list[list[str]]
    environments: list[Environment | None]
    notes: list[str]


def section_of(settings: Settings) -> SshSettings:
    section: SshSettings = vars(settings)["ssh"]
    return section


def run_preflight(settings: Settings, findings: Findings) -> Site | None:
    section = section_of(settings)
    if not section.hosts or findings.unreadable & {_HOSTS, _SETUP, _DIRECTORY}:
        return None
    if settings.gpu_mode == "none":
        findings.warnings += unused_on_cpu(settings.worker_options)
    if UNKNOWN in section.hosts or settings.workers == 0:
        count, workers = len(section.hosts), 1 if settings.workers is None else settings.workers
        note = (
            "The hosts are checked once they exist." if workers else "Nothing runs, as daskup:workers is 0."
        )
        shares = Shares([workers, *[0] * (count - 1)], count)
        return Site(workers, shares, LOOPBACK, [[]] * count, [None] * count, [note])
    hosts = [Surveyor(name, section) for name in section.hosts]
    try:
        return _Checks(settings, findings).run(hosts)
    finally:
        in_parallel(Surveyor.clear_up, hosts)


class _Checks:
    def __init__(self, settings: Settings, findings: Findings) -> None:
        self._settings, self._section, self._findings = settings, section_of(settings), findings
        self._on_gpu = settings.gpu_mode != "none"

    def run(self, hosts: list[Surveyor]) -> Site | None:
        known: dict[Surveyor, Facts] = {}
        for host, found in zip(hosts, in_parallel(Surveyor.describe, hosts), strict=True):
            if isinstance(found, LoginError):
                self._refuse(
                    _HOSTS, str(found), f"make `ssh {host.name} true` work with no prompt, or remove it"
                )
            elif isinstance(found, ClusterError):
                advice = (_SETUP, "correct it") if self._section.setup else (_HOSTS, _GET_PYTHON)
                self._refuse(advice[0], f"on {host.name}, {found}", advice[1])
            else:
                known[host] = found
        devices = [self._devices_of(host.name, facts) for host, facts in known.items()]
        environments = self._environments(known)
        for (host, facts), environment in zip(known.items(), environments, strict=True):
            self._check_machine(host.name, facts, environment)
        address = self._check_network(list(known), known[hosts[0]]) if hosts[0] in known else LOOPBACK
        if len(known) < len(hosts) or (self._on_gpu and not all(devices)):
            return None
        workers, shares = self._share_out(devices)
        notes = list(map(_describe, self._section.hosts, known.values(), environments))
        return Site(workers, shares, address, devices, environments, notes)

    def _devices_of(self, name: str, facts: Facts) -> list[str]:
        if not self._on_gpu:
            return []
        visible = self._settings.variables.get("CUDA_VISIBLE_DEVICES", facts.visible)
        indexes = [gpu.number for gpu in facts.gpus]
        devices = (
            indexes if visible is None else [each.strip() for each in visible.split(",") if each.strip()]
        )
        if not (facts.gpus and devices):
            fix = "install NVIDIA's driver there, remove the host, or set daskup:gpu to none"
            self._refuse(_HOSTS, f"{name} shows no GPU to `nvidia-smi`", fix)
            return []
        if absent := [each for each in devices if each.isdigit() and each not in indexes]:
            self._refuse(
                "daskup:env.CUDA_VISIBLE_DEVICES", f"{name} has no GPU {absent[0]}", "name GPUs that all have"
            )
        sizes = {(gpu.name, int(gpu.mebibytes) * 2**20) for gpu in facts.gpus if gpu.mebibytes.isdigit()}
        for model, size in sorted(sizes):
            self._findings.add(misfits(self._settings.worker_options, GpuModel(f"{model} of {name}", size)))
        return devices

    def _environments(self, known: dict[Surveyor, Facts]) -> list[Environment | None]:
        """Dask needs the same version of Python on every host."""
        if self._section.setup:
            self._check_own_pythons(known)
            return [None] * len(known)
        own = {host: facts.python[1] for host, facts in known.items() if self._has_release(facts)}
        offers = [{*facts.pythons, *filter(None, [own.get(host)])} for host, facts in known.items()]
        if not (common := set.intersection(*offers) if offers else set()):
            listed = "; ".join(
                f"{host.name} has {', '.join(f'3.{each}' for each in sorted(offer)) or 'none'}"
                for host, offer in zip(known, offers, strict=True)
            )
            if known:
                self._refuse(
                    _HOSTS, f"the hosts need the same Python, 3.11 or later, and {listed}", _GET_PYTHON
                )
            return [None] * len(known)
        minor = max(common, key=lambda each: (each in own.values(), each == sys.version_info.minor, each))
        return [
            None if own.get(host) == minor else self._private(host.name, facts, minor)
            for host, facts in known.items()
        ]

    def _has_release(self, facts: Facts) -> bool:
        versions = {library_of(name.replace("_", "-")): version for name, version in facts.versions.items()}
        wanted = dict.fromkeys(("dask", "distributed"), release.pinned("dask"))
        wanted |= dict.fromkeys(
            ("cudf", "dask-cuda", "dask-cudf") * self._on_gpu, release.pinned("dask-cuda")
        )
        return all(_is_release(versions.get(name, ""), pin) for name, pin in wanted.items())

    def _private(self, name: str, facts: Facts, minor: int) -> Environment:
        extra = self._extra_for(name, facts) if self._on_gpu and facts.gpus else None
        return Environment(python=facts.pythons[minor], minor=minor, requirements=requirements_with(extra))

    def _extra_for(self, name: str, facts: Facts) -> str | None:
        driver, capability = facts.gpus[0].driver, min(facts.capabilities, default=math.inf)
        for extra, (least_driver, least_capability) in NEEDS_OF_EXTRA.items():
            if int(driver.partition(".")[0]) >= least_driver and capability >= least_capability:
                return extra
        if capability < least_capability:
            what = f"{name} has a GPU of compute capability {capability}, and RAPIDS needs {least_capability}"
            self._refuse(_HOSTS, what, "remove the host")
        else:
            fix = f"upgrade it to {least_driver} or later, which RAPIDS needs"
            self._refuse(_HOSTS, f"{name} has NVIDIA's driver {driver}", fix)
        return None

    def _check_own_pythons(self, known: dict[Surveyor, Facts]) -> None:
        needed = ("distributed", *["dask-cuda"] * self._on_gpu)
        for host, facts in known.items():
            if missing := set(needed) - {name.replace("_", "-") for name in facts.versions}:
                what = f"on {host.name}, {facts.executable} lacks {' and '.join(sorted(missing))}"
                self._refuse(_SETUP, what, "activate an environment that has them, or remove it to get one")
        if len({facts.python for facts in known.values()}) > 1:
            listed = ", ".join(f"3.{facts.python[1]} on {host.name}" for host, facts in known.items())
            self._refuse(_SETUP, f"gives Python {listed}", "select the same version on every host")

    def _check_machine(self, name: str, facts: Facts, environment: Environment | None) -> None:
        installs = environment and environment.name not in facts.environments
        needed = (_GPU_DISK if self._on_gpu else _CPU_DISK) if installs else _LEAST_DISK
        if facts.system != "linux":
            self._refuse(_HOSTS, f"{name} does not run Linux", "remove it")
        elif not facts.is_writable:
            self._refuse(_DIRECTORY, f"you may not write there on {name}", "name a folder of yours")
        elif facts.free_bytes < needed and self._settings.preflight:
            what = f"has {format_size(facts.free_bytes)} free on {name}, and needs {format_size(needed)}"
            if installs:
                self._refuse(_DIRECTORY, what, "make room, or name a folder on another disk")
            else:  # The cluster's own spilled data may fill it, and a start removes that.
                self._findings.warnings.append(f"{_DIRECTORY} {what}.")
        if facts.ends_at_logout:
            self._findings.warnings.append(
                f"On {name}, systemd ends a login's processes with it (KillUserProcesses), and would end the "
                "cluster. Ask its owner to add you to KillExcludeUsers in logind.conf."
            )
        if (interface := self._section.interface) and interface not in facts.addresses:
            fix = f"write one of: {', '.join(sorted(facts.addresses))}"
            self._refuse("daskup:ssh.interface", f"{name} has no {interface} with an IPv4 address", fix)

    def _check_network(self, hosts: list[Surveyor], head: Facts) -> str:
        if self._settings.preflight and (said := forwarding_refusal(hosts[0].login)):
            self._findings.warnings.append(
                f"{hosts[0].name} may not allow tunnels, which daskup needs: {said}"
            )
        if len(hosts) > 1 and self._section.interface in (None, *head.addresses):
            try:
                return address_of_head(hosts, head, self._section.interface)
            except BadValueError as error:
                self._refuse(_HOSTS, error.what, error.fix)
        return LOOPBACK

    def _share_out(self, devices: Sequence[list[str]]) -> tuple[int, Shares]:
        settings, count = self._settings, len(devices)
        on_cpu = -(-max(settings.workers or 0, settings.max_workers or 0, count) // count)
        capacities = [len(each) or on_cpu for each in devices]
        usual = (1 if count == 1 else capacities[0]) if settings.max_workers else sum(capacities)
        workers = usual if settings.workers is None else settings.workers
        shares, most = share_out(capacities, workers), settings.most_workers(workers)
        # A single host grows by single GPUs.
        if most > (room := capacities[0] if count == 1 else sum(shares.workers)):
            what = f"is {most}, and the hosts have {sum(capacities)} GPUs"
            if most <= sum(capacities):
                what = (
                    f"is {most}, but the cluster grows only by whole hosts that have as many GPUs as the last"
                )
            self._refuse(path_of_ceiling(settings), what, f"write at most {room}, or change the hosts")
        else:
            self._findings.add(scaling_problems(settings, workers, shares.node_workers))
        return workers, shares

    def _refuse(self, path: str, what: str, fix: str) -> None:
        self._findings.add([Problem(path, what, fix)])


def _is_release(version: str, pin: str) -> bool:
    """Conda writes 26.08 where pip writes 26.8."""
    found, wanted = ([part.lstrip("0") for part in each.split(".")] for each in (version, pin))
    return found[: len(wanted)] == wanted


def _describe(name: str, facts: Facts, environment: Environment | None) -> str:
    gpus = facts.gpus and f"{len(facts.gpus)} x {facts.gpus[0].name} with driver {facts.gpus[0].driver}"
    python = facts.executable
    if environment:
        python = f"{'the' if environment.name in facts.environments else 'a new'} private {environment.name}"
    return f"{name}: {gpus or 'no GPU'}, {python}, {format_size(facts.free_bytes)} free."
