"""Checks from the caller's side: the scheduler, its authentication, its workers and their versions."""

import time
from collections import defaultdict
from collections.abc import Mapping

from daskup.client.scaling import least_workers
from daskup.client.session import Session
from daskup.node.software import library_of
from daskup.node.wire import Channel, tls_context
from daskup.smoke.results import Verdict

_SHOWN_VERSIONS = ("python", "dask", "pandas", "cudf", "dask-cuda")


def check_scheduler(session: Session) -> Verdict:
    session.call("status")
    return Verdict("pass", f"answers at {session.address}")


def check_authentication(session: Session) -> Verdict:
    anonymous = tls_context(session.connection.credentials.authority)
    try:
        Channel(session.address, anonymous, session.timeout).close()
    except (TimeoutError, ConnectionRefusedError) as error:
        return Verdict("fail", f"could not find out, as the scheduler did not answer: {error}")
    except OSError:
        return Verdict("pass", "a client with no certificate is refused")
    return Verdict("fail", "a client with no certificate got in: whoever reaches the port can run code")


def check_workers(session: Session, patience: float) -> Verdict:
    deadline = time.monotonic() + patience
    while warming := (status := session.call("status")).get("warming_workers"):
        if time.monotonic() > deadline:
            return Verdict("fail", f"still warming up after {patience:g} s (--timeout): {', '.join(warming)}")
        time.sleep(0.2)
    names = status["workers"]
    least = least_workers(session.connection, status)
    most = max(least, (status.get("size") or {}).get("max_workers", least))
    detail = f"{len(names)} of {min(max(least, len(names)), most)} workers joined"
    if least <= len(names) <= most:
        return Verdict("pass", detail)
    return Verdict("fail", f"{detail}: {', '.join(names)}" if names else detail)


def check_versions(session: Session) -> Verdict:
    reply = session.call("versions", wait=session.timeout / 2)
    if silent := [name for name, versions in reply["workers"].items() if versions is None]:
        return Verdict("fail", f"no answer from {', '.join(silent)}")
    processes = {
        name: _by_library(each)
        for name, each in {"scheduler": reply["scheduler"], **reply["workers"]}.items()
    }
    expected = _by_library(session.connection.expected.versions)
    differences = []
    for library in dict.fromkeys([*expected, *(name for each in processes.values() for name in each)]):
        holders = defaultdict(list)
        for process, versions in processes.items():
            holders[versions.get(library, "none")].append(process)
        # The stack may name a release, such as 26.10, and leave the rest open.
        if library in expected and not all(f"{v}.".startswith(f"{expected[library]}.") for v in holders):
            holders[expected[library]].append("the stack's outputs")
        if len(holders) > 1:
            places = [f"{version} on {', '.join(names)}" for version, names in holders.items()]
            differences.append(f"{library} is {' but '.join(places)}")
    if differences:
        return Verdict("fail", "; ".join(differences))
    agreed = processes["scheduler"]
    return Verdict("pass", ", ".join(f"{name} {agreed[name]}" for name in _SHOWN_VERSIONS if name in agreed))


def _by_library(versions: Mapping[str, str]) -> dict[str, str]:
    return {library_of(name): version for name, version in versions.items()}
