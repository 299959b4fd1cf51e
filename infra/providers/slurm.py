"""The slurm target's providers."""

import secrets

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.client.session import describe_ending
from daskup.infra import plan_properties
from daskup.infra.providers.base import Properties, Provider, changed_keys, may_stay_stopped, plain_errors
from daskup.node.spec import NodePlan
from daskup.settings.values import UNKNOWN
from daskup.targets.slurm.batch import Batch
from daskup.targets.slurm.login import CommandError, Login
from daskup.targets.slurm.request import JobRequest

_ROLES = ("head", "node")


class Claim(Provider):
    """It precedes every job and its delete cancels them by name, so an interrupted `up` loses none."""

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        folder = _login(props).call("make_folder", props["place"]).decode()
        return CreateResult(folder.rpartition("/")[2], props | {"folder": folder})

    @plain_errors
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        changed = changed_keys(_olds, _news, ["host", "place"])
        # Another way to the same site, such as from a laptop, keeps the job.
        if changed == ["host"] and _sees_folder(_login(_news), _olds["folder"]):
            return DiffResult(changes=True, stables=["folder"])
        return DiffResult(changes=bool(changed), replaces=changed, delete_before_replace=True)

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_news | {"folder": _olds["folder"]})

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        _batch(_props).release()


class Job(Provider):
    """A replacement queues anew. An update keeps the allocation and the scheduler."""

    _NEEDS_RESTART = (
        "folder",
        "shape",
        "tls",
        *(f"{role}-{part}" for role in _ROLES for part in plan_properties.FIXED_WHILE_RUNNING),
    )

    @plain_errors
    def create(self, props: Properties) -> CreateResult:
        return CreateResult(secrets.token_hex(4), _submit(props))

    @plain_errors
    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        changed = changed_keys(_olds, _news, set(_news) - {"job", "run"})
        # A replacement would cancel through the old host, which may be gone. Previews lack the folder.
        if "host" in changed and _news["folder"] in (UNKNOWN, _olds["folder"]):
            return DiffResult(changes=True)
        replaces = [key for key in changed if key in self._NEEDS_RESTART]
        if "folder" not in changed:
            seen = _batch(_news).look_for_certain()
            state = seen.state
            if may_stay_stopped(state) and not changed:
                return DiffResult(changes=False)
            if state.ending:
                print(f"{describe_ending(state)}\n`up` submits a new job.", flush=True)
                replaces = replaces or ["run"]
            elif _request(_olds).has_lost_a_node(seen.job):
                print("The job has lost a node. `up` submits a new one.", flush=True)
                replaces = replaces or ["run"]
        return DiffResult(changes=bool(changed or replaces), replaces=replaces, delete_before_replace=True)

    @plain_errors
    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        batch = _batch(_news)
        if changed_keys(_olds, _news, self._NEEDS_RESTART) or batch.look_for_certain().state.ending:
            return UpdateResult(_submit(_news))
        batch.change(_plans(_news))
        has_new_workers = changed_keys(_olds, _news, (f"{role}-workers" for role in _ROLES))
        run = secrets.token_hex(4) if has_new_workers else _olds["run"]
        return UpdateResult(_news | {"job": _olds["job"], "run": run})

    @plain_errors
    def delete(self, _id: str, _props: Properties) -> None:
        _batch(_props).stop()


def _submit(props: Properties) -> Properties:
    job = _batch(props).start(_request(props), _plans(props), props["tls"])
    return props | {"job": job, "run": secrets.token_hex(4)}


def _request(props: Properties) -> JobRequest:
    return JobRequest.model_validate_json(props["request"])


def _login(props: Properties) -> Login:
    return Login(props["host"] or None)


def _batch(props: Properties) -> Batch:
    return Batch(_login(props), props["folder"])


def _plans(props: Properties) -> dict[str, NodePlan]:
    return {role: plan_properties.to_plan(props, f"{role}-") for role in _ROLES}


def _sees_folder(login: Login, folder: str) -> bool:
    try:
        login.call("has_folder", folder)
    except CommandError:
        return False
    return True
