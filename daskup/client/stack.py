"""Finds the stack that the user means and its state, and runs Pulumi on it."""

import json
import os
import re
import shlex
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from daskup.client import private_state
from daskup.client.outputs import plain
from daskup.client.private_state import ORGANIZATION, full_name
from daskup.client.project import Project, find_project
from daskup.client.pulumi_cli import complaint_of, output_of, pulumi_home, run_quietly
from daskup.errors import UsageError

_OTHER_STACK_VARIABLE = "DASKUP_OTHER_STACK"
# The resources that hold a record, and its property. The last one wins. Release 0.1.0 has only the first.
_RECORD_HOLDERS = {"Ready": "connection", "Results": "record"}


@dataclass(frozen=True)
class Stack:
    # The name, as Pulumi's --stack takes it.
    name: str
    project: Project | None
    # (project, stack) when the state is daskup's private one.
    private: tuple[str, str] | None
    # The backend that it was moved to, unless the project or the environment names one.
    moved_to: str | None = None

    def env(self) -> dict[str, str]:
        env = dict(os.environ)
        # The program talks to Pulumi by gRPC on loopback, which Python would send through any proxy.
        direct = env.get("no_grpc_proxy", env.get("no_proxy"))
        env["no_grpc_proxy"] = ",".join(filter(None, [direct, "127.0.0.1", "localhost"]))
        if self.private:
            return private_state.environment(*self.private, env)
        if url := self.moved_to or (self.project and self.project.backend_url):
            env.setdefault("PULUMI_BACKEND_URL", url)
        return env

    def backend_url(self) -> str:
        """Return the backend's URL, or an empty text if it is unknown."""
        if url := self.env().get("PULUMI_BACKEND_URL"):
            return url
        if (url := _stored_login()) is not None:
            return url
        answer = self.query("whoami", "--json")
        return "" if answer.returncode else str(json.loads(answer.stdout)["url"])

    def query(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return run_quietly(arguments, self.project.folder if self.project else Path.cwd(), self.env(), stdin)

    def require(self, *arguments: str, stdin: str = "") -> str:
        return output_of(self.query(*arguments, stdin=stdin))

    def stored_state(self) -> dict[str, Any] | None:
        """Return the state with its secrets still encrypted, or None if the backend has no such stack."""
        if self._is_missing_from_private_state():
            return None
        answer = self.query("stack", "export", "--stack", self.name)
        if answer.returncode == 0:
            return dict(json.loads(answer.stdout).get("deployment") or {})
        if "no stack named" in answer.stderr:
            return None
        raise self._unreadable(answer)

    def outputs(self, show_secrets: bool = True) -> dict[str, Any]:
        if self._is_missing_from_private_state() and "/" in self.name:
            raise UsageError(
                f"Your private state has no stack {self.name}, and you are logged in to no backend. Run "
                "`pulumi login URL` for your team's, or use an outputs file."
            )
        if self._is_missing_from_private_state():
            raise UsageError(
                f"There is no stack {self.name}. Create it with `daskup up --stack {self.name}`."
            )
        options = ["--show-secrets"] * show_secrets
        answer = self.query("stack", "output", "--json", *options, "--stack", self.name)
        if answer.returncode:
            raise self._unreadable(answer)
        return dict(json.loads(answer.stdout))

    def records_in_state(self) -> dict[str, dict[str, Any]]:
        """Read each cluster's record from the state, since a failed `up` makes Pulumi drop the outputs."""
        exported = json.loads(self.require("stack", "export", "--show-secrets", "--stack", self.name))
        resources = (exported.get("deployment") or {}).get("resources") or []
        return {
            each["parent"].rpartition("::")[2]: {"connection": plain(each["outputs"][key])}
            for kind, key in _RECORD_HOLDERS.items()
            for each in resources
            if each["type"] == f"pulumi-python:dynamic/daskup:{kind}" and key in each.get("outputs", {})
        }

    def _is_missing_from_private_state(self) -> bool:
        return self.private is not None and self.private not in private_state.stored_stacks()

    def _unreadable(self, answer: subprocess.CompletedProcess[str]) -> UsageError:
        advice = "\nIf Pulumi was killed, run `daskup unlock`." if "EOF" in answer.stderr else ""
        return UsageError(f"Pulumi cannot read stack {self.name}: {complaint_of(answer)}{advice}")


def find_stack(name: str | None) -> Stack:
    project = find_project()
    given = name or os.environ.get("PULUMI_STACK")
    name = given or _default_name(project)
    if cluster := re.fullmatch(r"[\w./-]*(:[\w.-]+)", name):
        raise UsageError(
            f"{name} names one cluster, and this acts on a whole stack. Leave out `{cluster[1]}`."
        )
    if not re.fullmatch(r"(\w[\w.-]*/){0,2}\w[\w.-]*", name, re.ASCII):
        raise UsageError(
            f"{name!r} is not a stack's name: use letters, digits, `-`, `_` and `.`. "
            "For a file, use --outputs FILE, or outputs=FILE in Python."
        )
    stack = _first_that_applies(name, project)
    return _unless_it_hides_a_private_one(stack, project, bool(given)) if project else stack


def _unless_it_hides_a_private_one(stack: Stack, project: Project, is_given: bool) -> Stack:
    """A new backend or `name:` would point commands at another stack, while this folder's keeps running."""
    *qualifiers, short_name = stack.name.split("/")
    owners = private_state.deployed_from(project.folder, project.name, short_name)
    if is_given and qualifiers:
        owners = [each for each in owners if qualifiers in ([ORGANIZATION], [ORGANIZATION, each])]
    if not owners or (stack.private and stack.private[0] in owners):
        return stack
    url = stack.backend_url()
    owner = qualifiers[1] if len(qualifiers) == 2 else project.name
    if owner in owners and private_state.is_state_url(url):
        return replace(stack, private=(owner, short_name))
    if os.environ.get(_OTHER_STACK_VARIABLE) == "1":
        return stack
    private_url = f"file://{private_state.state_folder()}"
    steps = [] if owner in owners else [f"put `name: {owners[0]}` back in Pulumi{project.suffix}"]
    steps += [] if stack.private else [f"set PULUMI_BACKEND_URL={shlex.quote(private_url)}"]
    steps += [] if is_given else [f"give --stack {short_name}"]
    raise UsageError(
        f"This folder has stack {short_name} of project {owners[0]} deployed in your private state, but "
        f"{stack.name} now means that of project {owner} in {url or 'your Pulumi backend'}.\n"
        f"  For the private one, {', and '.join(steps)}. Then `down` or `move-state` ends this doubt.\n"
        f"  For the other, set {_OTHER_STACK_VARIABLE}=1."
    )


def _first_that_applies(name: str, project: Project | None) -> Stack:
    *qualifiers, short_name = name.split("/")
    project_name = qualifiers[1] if len(qualifiers) == 2 else project and project.name
    if _names_backend(project):
        return Stack(name, project, None)
    if qualifiers and qualifiers[0] != ORGANIZATION:
        return _of_an_organization(name, project, project_name or None)
    stored = [key for key in private_state.stored_stacks() if key[1] == short_name]
    stored = [key for key in stored if project_name in (None, key[0]) and private_state.is_deployed(*key)]
    # A deployed stack stays in private state after a login, or it could no longer be destroyed.
    if len(stored) == 1:
        if project is None or project.name != stored[0][0]:
            return Stack(full_name(*stored[0]), project, stored[0])
        private_state.require_same_folder(*stored[0], project.folder)
        return Stack(short_name, project, stored[0])
    # Without this, the next `up` would start a second cluster in private state.
    if not stored and (moved := private_state.moved_to(project_name or None, short_name)):
        in_full = name if project or qualifiers else full_name(moved[0], short_name)
        return Stack(in_full, project, None, moved[1])
    if not project_name:
        known = "".join(f"\n  {full_name(*key)}" for key in stored or private_state.stored_stacks())
        raise UsageError(
            f"There is no Pulumi.yaml here or above, so {name!r} does not name one stack. Change to the "
            f"project's folder, give the full name ORGANIZATION/PROJECT/STACK, or use an outputs file.{known}"
        )
    return Stack(name, project, None if _is_logged_in() else (project_name, short_name))


def _of_an_organization(name: str, project: Project | None, project_name: str | None) -> Stack:
    """Only a service such as Pulumi Cloud has organizations, so this is never a private stack."""
    organization, *_, short_name = name.split("/")
    moved = private_state.moved_to(project_name, short_name)
    if moved and moved[1].startswith("http"):
        return Stack(name, project, None, moved[1])
    if not _is_logged_in():
        raise UsageError(
            f"Stack {name} belongs to the organization {organization}, and you are logged in to no backend. "
            "Run `pulumi login URL` for your team's, or use an outputs file."
        )
    return Stack(name, project, None)


def _default_name(project: Project | None) -> str:
    if project is None:
        return "dev"
    if _names_backend(project) or _is_logged_in():
        # `stack --show-name` would drop the organization.
        listed = Stack("", project, None).query("stack", "ls", "--json")
        for each in json.loads(listed.stdout) if listed.returncode == 0 else []:
            if each["current"]:
                return str(each["name"])
    names = project.stacks_with_files() or ["dev"]
    if len(names) > 1:
        raise UsageError(f"This project has several stacks: {', '.join(names)}. Name one with --stack.")
    return names[0]


def _names_backend(project: Project | None) -> bool:
    return bool(os.environ.get("PULUMI_BACKEND_URL") or (project and project.backend_url))


def _is_logged_in() -> bool:
    return _stored_login() != "" or bool(os.environ.get("PULUMI_ACCESS_TOKEN"))


def _stored_login() -> str | None:
    """Return the login's URL, or "" with no login. None means that only Pulumi can read the file."""
    folder = Path(os.environ.get("PULUMI_CREDENTIALS_PATH") or pulumi_home())
    try:
        stored = json.loads((folder / "credentials.json").read_bytes() or "{}")
    except FileNotFoundError:
        return ""
    except (OSError, ValueError):
        return None
    return None if "$pulumiSecureStore" in stored else str(stored.get("current") or "")
