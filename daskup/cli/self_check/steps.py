"""The steps of a self-check. Each returns a line for the report, or raises."""

import json
import secrets
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from daskup.backends.registry import backend_of
from daskup.backends.self_check import Searches, self_check_of
from daskup.backends.waiting import comes_true
from daskup.cli.self_check.config import IDLE_TIMEOUT
from daskup.cli.self_check.report import Report, Step
from daskup.cli.self_check.throwaway import JOB_FOLDER, Done, Throwaway, say
from daskup.errors import DaskupError
from daskup.node.state import describe_stop
from daskup.record import Connection

_STOP_SECONDS = 600
_LINES_OF_FAILURE = 40


class Steps:
    def __init__(self, stack: Throwaway, report: Report) -> None:
        self._stack, self._report = stack, report
        self._numbers = [secrets.randbelow(10**6) for _ in range(8)]
        self._answer = str(sum(each**2 for each in self._numbers))
        self._job = ""
        self._searches: Searches = {}
        self._settle_seconds = 0.0

    def live(self) -> None:
        """After a failure or an interruption, the other steps are skipped."""
        steps = {"up": self._up, "smoke": self._smoke, "job": self._run_job, "idle stop": self._idle_stop}
        for name, step in (steps | {"fetch": self._fetch, "second up": self._second_up}).items():
            self._report.is_interrupted = self._is_interrupted
            self._take(name, step if self._report.ok else None)

    def end(self) -> bool:
        """Returns whether Pulumi destroyed the stack. No signal ends it."""
        is_destroyed = self._take("down", self._down)
        self._take("nothing left", self._look_for_leftovers)
        self._report.is_interrupted = self._is_interrupted
        return is_destroyed

    @property
    def _is_interrupted(self) -> bool:
        return bool(self._stack.interruptions and self._stack.interruptions.count)

    def _take(self, name: str, step: Callable[[], str] | None) -> bool:
        if step is None:
            self._report.steps.append(Step(name, "skip", 0, ""))
            return False
        say(f"==> {name}")
        began = time.monotonic()
        try:
            has_passed, detail = True, step()
        except Exception as error:  # Whatever went wrong, the stack must still be destroyed.
            has_passed, detail = False, str(error) if isinstance(error, DaskupError) else repr(error)
        seconds, detail = round(time.monotonic() - began, 1), self._stack.without_secrets(detail)
        self._report.steps.append(Step(name, "pass" if has_passed else "fail", seconds, detail))
        return has_passed

    def _require(self, *arguments: str, shown: bool = True) -> str:
        return _passed(arguments[0], self._stack.daskup(*arguments, shown=shown)).stdout

    def _up(self) -> str:
        self._require("up", "--yes")
        status = json.loads(self._require("status", "--json", shown=False))
        if status["state"] != "running":
            raise DaskupError(f"After `up` the cluster is {status['state']}: {status['reason']}")
        self._report.hourly_price = status["hourlyPrice"] or self._report.hourly_price
        return f"Workers: {len(status['workers'])}."

    def _smoke(self) -> str:
        done = self._stack.daskup("smoke", "--json", shown=False)
        if not done.stdout.startswith("{"):
            _passed("smoke", done)
        found = json.loads(done.stdout)
        checks = [each | {"detail": self._stack.without_secrets(each["detail"])} for each in found["checks"]]
        self._report.smoke = checks
        if failed := [f"{each['name']}: {each['detail']}" for each in checks if each["status"] == "fail"]:
            raise DaskupError("\n".join(failed))
        counts = Counter(each["status"] for each in checks)
        return (
            f"With {found['engine']}: {', '.join(f'{count} {status}' for status, count in counts.items())}."
        )

    def _run_job(self) -> str:
        # Where the head shares our files, a lone script would write here, and leave nothing to fetch.
        script = [f"--folder={JOB_FOLDER}", f"{JOB_FOLDER}/job.py", *map(str, self._numbers)]
        self._job = self._require("run", "--detach", *script, shown=False).strip()
        self._check_output()
        return "It printed the right answer."

    def _check_output(self) -> None:
        if self._answer not in (printed := self._require("attach", self._job, shown=False)).split():
            raise DaskupError(f"The job printed {printed!r}, and the answer is {self._answer}.")

    def _idle_stop(self) -> str:
        # So short a limit could have stopped the cluster between the earlier steps.
        self._stack.set_idle_timeout("5s")
        self._require("up", "--yes")
        connection = _connection(self._stack.resources())
        assert connection
        backend = backend_of(connection)

        def has_stopped() -> bool:
            state = backend.state()
            return self._is_interrupted or not (state.is_running or state.nodes)

        if not comes_true(has_stopped, _STOP_SECONDS, 2 * backend.poll_seconds):
            raise DaskupError(f"The idle cluster did not give back its machines within {_STOP_SECONDS} s.")
        head = backend.state().head
        if not (head and head.ending):
            raise DaskupError("The cluster recorded no stop.")
        if head.ending.cause != "idle":
            raise DaskupError(describe_stop(head))
        return "It stopped itself."

    def _fetch(self) -> str:
        self._require("fetch", self._job, "answer.txt", shown=False)
        if (fetched := (self._stack.folder / "answer.txt").read_text()) != self._answer:
            raise DaskupError(f"The job's file holds {fetched!r}, and the answer is {self._answer}.")
        self._check_output()
        return "The job's file and its output outlasted the stop."

    def _second_up(self) -> str:
        self._stack.set_idle_timeout(IDLE_TIMEOUT)
        return self._up()

    def _down(self) -> str:
        if not self._stack.has_state:
            return "Nothing was made."
        try:
            self._note_what_is_there()
        except Exception as error:  # That fails the next step, and must not keep this one from running.
            self._report.not_searched["anything"] = self._stack.without_secrets(str(error))
        down = ("down", "--yes", "--discard-results")
        if not self._report.ok or not self._report.steps:  # An `up` may have been cut off.
            self._stack.daskup("unlock", "--yes", may_cancel=False)
        if not (first := self._stack.daskup(*down, may_cancel=False)).status:
            return "Pulumi destroyed the stack."
        self._stack.daskup("unlock", "--yes", may_cancel=False)
        _passed("down", self._stack.daskup(*down, "--refresh", may_cancel=False))
        self._report.steps.append(Step("first down", "fail", 0, _failure("down", first)))
        return "Pulumi destroyed the stack, at the second try."

    def _note_what_is_there(self) -> None:
        """Searching before `down` shows that the searches can find the stack's things."""
        resources = self._stack.resources()
        if connection := _connection(resources):
            of_target = self_check_of(connection.target)
            self._report.target = connection.target
            self._searches = of_target.searches(connection.locator, resources)
            self._settle_seconds = of_target.settle_seconds
            self._report.made = {kind: len(names) for kind, names in self._search().items()}

    def _look_for_leftovers(self) -> str:
        report = self._report
        if "anything" in report.not_searched:
            raise DaskupError(f"The search could not begin: {report.not_searched['anything']}")
        has_been_up = any(step.name == "up" and step.status == "pass" for step in report.steps)
        if has_been_up and not report.made:
            raise DaskupError("The search found nothing even before `down`, so it proves nothing.")

        def is_clear() -> bool:
            report.left = self._search()
            return not report.left and report.made.keys().isdisjoint(report.not_searched)

        is_destroyed = report.steps[-1].status == "pass"
        if not comes_true(is_clear, self._settle_seconds if is_destroyed else 0, 1):
            left = [f"{kind} {', '.join(names)}" for kind, names in report.left.items()]
            unknown = [f"perhaps {kind} ({why})" for kind, why in report.not_searched.items()]
            raise DaskupError(f"Left behind, and maybe billing: {'; '.join([*left, *unknown])}.")
        unseen = f" Could not look for {', '.join(report.not_searched)}." * bool(report.not_searched)
        return f"The search found {sum(report.made.values())} things before `down`, and none after.{unseen}"

    def _search(self) -> dict[str, list[str]]:
        found, self._report.not_searched = {}, {}
        for kind, search in self._searches.items():
            try:
                found[kind] = sorted(search())
            except Exception as error:  # One kind must not hide what is left of the others.
                self._report.not_searched[kind] = self._stack.without_secrets(str(error))
        return {kind: names for kind, names in found.items() if names}


def _connection(resources: list[dict[str, Any]]) -> Connection | None:
    """The guard's locator is there after any failed `up`. That of the results comes later, and says more."""
    records = [
        each["outputs"]["connection"]
        for kind in ("JobGuard", "Results")
        for each in resources
        if each["type"].endswith(f"daskup:{kind}")
    ]
    if not records:
        return None
    locator = records[0]["locator"] | records[-1]["locator"]
    return Connection.from_output(records[-1] | {"locator": locator}, "The stack")


def _passed(command: str, done: Done) -> Done:
    if done.status:
        raise DaskupError(_failure(command, done))
    return done


def _failure(command: str, done: Done) -> str:
    end = done.output.strip().splitlines()[-_LINES_OF_FAILURE:]
    return "\n".join([f"`daskup {command}` exited with {done.status}.", *end])
