"""PBS as a `BatchSystem`: against a real one, which records its replies, and against that record."""

import json
import os
from pathlib import Path

import pytest

from daskup.backends.pbs.queue import Pbs
from daskup.backends.pbs.request import job_request
from daskup.backends.shell.login import CommandError, Login
from daskup.errors import ClusterError
from daskup.infra.pbs import preflight
from daskup.settings.parse import parse_settings
from tests.testbeds.commands import eventually

RECORD = Path(__file__).with_name("replies.json")


class Recording(Login):
    def __init__(self, host):
        super().__init__(host)
        self.replies = []

    def call(self, *call):
        try:
            output, status = super().call(*call).decode(), 0
        except CommandError as error:
            output, status = str(error), error.status
        # A wait asks the same many times, and only its last answer matters.
        if self.replies and self.replies[-1]["call"] == list(call) and call[0] == "our_jobs":
            self.replies.pop()
        self.replies.append({"call": list(call), "status": status, "output": output})
        if status:
            raise CommandError(output, status)
        return output.encode()


class Replaying(Login):
    def __init__(self):
        super().__init__("cluster")
        self.replies = json.loads(RECORD.read_text())

    def call(self, *call):
        reply = self.replies.pop(0)
        assert reply["call"] == list(call), "record again, with UPDATE_GOLDEN=1 scripts/test-pbs FOLDER"
        if reply["status"]:
            raise CommandError(reply["output"], reply["status"])
        return reply["output"].encode()


def check_queue(system):
    def submit(nodes, *options):
        return system.submit(
            [*options, "-N", "contract", "-l", f"select={nodes}", "-l", "place=scatter", *SLEEP]
        )

    def once(condition):
        return eventually(lambda: (found := system.jobs("contract")) and condition(found[-1]) and found[-1])

    assert (system.jobs("contract"), system.site_name()) == ([], "login")
    with pytest.raises(ClusterError, match="PBS refused the job: qsub: Unknown queue"):
        submit(1, "-q", "nope")
    running = submit(2)
    assert once(lambda job: job.is_running).nodes == 2
    held = submit(1, "-h")
    assert system.describe_wait(once(lambda job: job.is_waiting)) == f"job {held} waits: it is held"
    too_large = submit(9)
    assert system.describe_wait(once(lambda job: job.reason)).endswith("which waiting will not cure")
    system.cancel([running, held, too_large])
    eventually(lambda: not system.jobs("contract"))
    with pytest.raises(ClusterError, match="Unknown Job Id"):
        system.cancel([running])


SLEEP = ("-j", "oe", "-o", "localhost:/dev/null", "--", "/bin/sleep", "600")


def check_sizing(login):
    def look(**raw):
        settings, findings = parse_settings({"target": "pbs", "preflight": False, **raw})
        site = preflight._ask(settings, login, settings.pbs.gpus_per_node, findings)
        return site, " ".join([*map(str, findings.problems), *findings.warnings])

    site, said = look(workers=4, pbs={"queue": "short", "resources": "gpu_model=a100"})
    assert (site.nodes, site.request.gpus, said) == (
        2,
        2,
        "The queue short allows 30m, so the cluster ends after that.",
    )
    first, further, variables = site.request.submission(Pbs(login), "mine", "/run")
    assert " ".join(first) == (
        "-q short -l place=scatter -l walltime=0:30:00 -r n -j oe -o localhost:/dev/null "
        "-l select=2:mpiprocs=1:ncpus=8:mem=14400mb:ngpus=2:gpu_model=a100 -N mine "
        "-- /bin/bash -l /run/job.sh /run first"
    )
    assert "select=1:mpiprocs=1:ncpus=8:mem=14400mb:ngpus=2:gpu_model=a100 -N mine-more" in " ".join(further)
    assert variables == {"cpus": 8, "mebibytes": 14400}
    assert "the job needs 4 nodes, and 3 of the 3 of workq fit" in look(workers=8)[1]
    assert (
        "no node has gpus\n    Fix: name the resource that counts GPUs"
        in look(pbs={"gpuResource": "gpus"})[1]
    )
    assert "write one of: door, short, workq" in look(pbs={"queue": "nope"})[1]
    assert look(pbs={"queue": "door"})[1] == "The queue door allows 30m, so the cluster ends after that."


@pytest.mark.long
def test_a_real_pbs(on_laptop, pbs):
    check_queue(Pbs(login := Recording("cluster")))
    check_sizing(login)
    if os.environ.get("UPDATE_GOLDEN"):
        text = json.dumps(login.replies, indent=1).replace(str(pbs.home), "/home/alice")
        RECORD.write_text(text + "\n")


def test_its_recorded_replies():
    check_queue(Pbs(login := Replaying()))
    check_sizing(login)
    assert login.replies == []


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ({"partition": "gpu"}, "use daskup:pbs.queue"),
        ({"directives": ["-l walltime=1:00:00"]}, "use daskup:maxLifetime"),
        ({"directives": ["#PBS -N mine"]}, "would keep daskup from following the job"),
        ({"directives": ["-m ae\n-N mine"]}, "is not one option of qsub"),
        ({"resources": ["a=1:ncpus=9"]}, "gpu_model=a100"),
        ({"queue": "gpu@other"}, "leave the server out"),
        ({"gpuResource": "none"}, "write how many each node has"),
    ],
)
def test_mistakes(section, words):
    assert words in " ".join(map(str, parse_settings({"target": "pbs", "pbs": section})[1].problems))


def test_a_users_text_stays_one_argument():
    section = {"directives": ["#PBS -M 'a b; c'", "-V"], "resources": {"host": "n1"}, "exclusive": True}
    request = job_request(parse_settings({"target": "pbs", "pbs": section})[0].pbs, 1, 0, 5401, None)
    assert request.options[:7] == ["-M", "a b; c", "-V", "-l", "place=scatter:excl", "-l", "walltime=1:31:00"]
    assert request.resources == ["host=n1"]
