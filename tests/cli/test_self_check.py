import json
import signal
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner

from daskup.backends.registry import TARGETS
from daskup.backends.self_check import SelfCheck, self_check_of
from daskup.cli import main
from daskup.cli.self_check import steps
from daskup.cli.self_check.command import describe_cost
from daskup.cli.self_check.config import files_named, read_config
from daskup.cli.self_check.report import Report, Step
from daskup.cli.self_check.throwaway import Done, Throwaway
from daskup.errors import ClusterError
from daskup.settings.parse import parse_settings
from tests.contract import self_check
from tests.testbeds.commands import DASKUP, ROOT, eventually

SECRET = "hunter2-of-the-company"
PRIVATE_IMAGE_ON_GKE = "config: {'daskup:target': gke, 'daskup:kubernetes': {imagePullSecrets: [registry]}}"


def throwaway_text(file, workers=None):
    config = read_config(file)
    config.make_throwaway(workers)
    return config.open_text()


def settings_in(text):
    config = yaml.safe_load(text)["config"]
    settings, findings = parse_settings(
        {key.removeprefix("daskup:"): value for key, value in config.items() if key.startswith("daskup:")}
    )
    assert findings.problems == []
    return settings


@pytest.mark.parametrize(
    "file",
    [*(f"daskup/backends/{each}/stack.yaml" for each in TARGETS), *ROOT.glob("examples/*/Pulumi.*.yaml")],
    ids=lambda file: "-".join(str(file).split("/")[-2:]),
)
def test_the_stack_is_small_ends_itself_and_keeps_nothing(file):
    settings = settings_in(throwaway_text(ROOT / file))
    assert (settings.workers, settings.idle_seconds, settings.verify) == (None, 600, True)
    assert settings.lifetime_seconds <= 3600
    assert not settings.has_hub_or_gateway
    assert settings.target != "aws" or settings.aws.ami or not settings.aws.keep_ami
    assert settings.target != "gke" or settings.gke.bucket or settings.gke.delete_bucket


def test_a_companys_settings_stay_as_they_are_written(tmp_path):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/kube").touch()
    (file := tmp_path / "Pulumi.prod.yaml").write_text("""
encryptionsalt: v1:theirs
config:
  billing:apiKey: {secure: not-ours}
  daskup:target: Kubernetes
  daskup:Workers: 40
  daskup:max_lifetime: 20m
  daskup:env: {VERSION: 1.10, COUNTRY: no}
  daskup:dask: {distributed.comm.retry.count: 7}
  daskup:kubernetes: '{"kubeconfig": "config/kube", "device_plugin": true, "namespace": "data"}'
  daskup:jupyterhub: {enabled: true, users: [ada], publicHost: hub.example.com}
""")
    assert yaml.safe_load(throwaway_text(file, workers=2)) == {
        "config": {
            "daskup:target": "Kubernetes",
            "daskup:Workers": 2,
            "daskup:max_lifetime": "20m",
            "daskup:idleTimeout": "10m",
            "daskup:verify": True,
            "daskup:env": {"VERSION": "1.10", "COUNTRY": "no"},
            "daskup:dask": {"distributed.comm.retry.count": 7},
            "daskup:kubernetes": {"kubeconfig": "config/kube", "namespace": "data"},
        }
    }
    assert list(map(str, files_named(read_config(file), tmp_path))) == ["config/kube"]


@pytest.mark.parametrize("target", ["kubernetes", "gke"])
def test_it_leaves_out_the_load_balancer_and_what_a_new_cluster_cannot_have(tmp_path, target):
    sources = {"volumes": [{"claim": "data", "mountPath": "/data"}], "envFrom": [{"secret": "database"}]}
    balancer = {"loadBalancer": True, "allowedCidrs": ["0.0.0.0/0"], "allowWholeInternet": True}
    balancer["loadBalancerAnnotations"] = {"external-dns.alpha.kubernetes.io/hostname": "dask.example.com"}
    kept = {"namespace": "data", "imagePullSecrets": []}
    config = {"daskup:target": target, "daskup:kubernetes": kept | sources | balancer}
    (file := tmp_path / "stack.yaml").write_text(yaml.safe_dump({"config": config}))
    text = throwaway_text(file)
    settings_in(text)
    assert yaml.safe_load(text)["config"]["daskup:kubernetes"] == kept | ({} if target == "gke" else sources)


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        ([], "", "Give either --target"),
        (["--target=awz"], "", "--target: "),
        (["--target=local"], "", "no terminal to ask on"),
        (["--target=local", "--yes", "--report=stack.yaml/report"], "", "Cannot write the report"),
        (["--settings=stack.yaml"], "name: project", "is no stack file"),
        (["--settings=stack.yaml"], "- 1", "must hold a map"),
        (["--settings=stack.yaml"], "{environment: [a], config: {}}", "a Pulumi environment"),
        (["--settings=stack.yaml"], "config: {'daskup:env': {A: {secure: x}}}", "Cannot open the secrets"),
        (["--settings=stack.yaml"], PRIVATE_IMAGE_ON_GKE, "daskup:kubernetes.imagePullSecrets names Secrets"),
        (["--settings=stack.yaml", "--report=stack.yaml"], "config: {}", "would overwrite"),
    ],
)
def test_bad_input_makes_nothing(tmp_path, monkeypatch, arguments, text, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DASKUP_HOME", str(tmp_path / "home"))
    (tmp_path / "stack.yaml").write_text(text)
    result = CliRunner().invoke(main, ["self-check", *arguments])
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert not (tmp_path / "home").exists()


def test_the_cost_is_named_or_said_to_be_unknown():
    assert "about $1.50, for half an hour at $3.00 an hour" in describe_cost("aws", 3.0)
    assert "holds that to $6.00" in describe_cost("aws", 3.0)
    assert "a price that was not looked up" in describe_cost("gke", None)
    assert "Nothing bills" in describe_cost("local", None)


def test_no_secret_reaches_a_report(tmp_path):
    stack = Throwaway(tmp_path)
    (file := tmp_path / "stack.yaml").write_text(f"config: {{'daskup:env': {{A: {SECRET}, TZ: UTC}}}}")
    stack.secrets = read_config(file).secrets
    text = f"UTC {SECRET} https://me:pw@index/ -----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----."
    assert stack.without_secrets(text) == "UTC [secret] https://[secret]@index/ [secret]."


def refused():
    raise ClusterError("Access denied.")


@pytest.mark.parametrize(
    ("before", "after", "status", "detail"),
    [
        (lambda: ["disk-1"], list, "pass", "found 1 things before `down`, and none after"),
        (lambda: ["disk-1"], lambda: ["disk-1"], "fail", "Left behind, and maybe billing: disks disk-1"),
        (lambda: ["disk-1"], refused, "fail", "perhaps disks (Access denied.)"),
        (list, list, "fail", "proves nothing"),
        (refused, refused, "fail", "proves nothing"),
    ],
)
def test_nothing_is_left_only_if_a_search_that_works_says_so(monkeypatch, before, after, status, detail):
    commands = []
    searches = {"disks": lambda: after() if commands else before(), "roles": refused}
    target = SelfCheck(searches=lambda *_: searches, costs="", settle_seconds=0)
    monkeypatch.setattr(steps, "self_check_of", lambda _: target)
    monkeypatch.setattr(steps, "_connection", lambda _: SimpleNamespace(target="fake", locator={}))
    stack = SimpleNamespace(has_state=True, interruptions=None, resources=list, without_secrets=str)
    stack.daskup = lambda *arguments, **_: commands.append(arguments) or Done(0, "", "")
    report = Report("", "", "", "", [], steps=[Step("up", "pass", 1, "")])
    assert steps.Steps(stack, report).end()
    assert (report.steps[-1].status, report.ok) == (status, status == "pass")
    assert detail in report.steps[-1].detail
    assert "roles" in report.not_searched


def test_a_stack_that_cannot_be_destroyed_is_named_with_what_is_left(tmp_path, monkeypatch):
    monkeypatch.setenv("DASKUP_HOME", str(tmp_path))
    (folder := tmp_path / "self-checks/a1b2c3").mkdir(parents=True)
    searches = {"disks": lambda: ["disk-1", "disk-2"], "roles": refused}
    target = SelfCheck(searches=lambda *_: searches, costs="", settle_seconds=0)
    monkeypatch.setattr(steps, "self_check_of", lambda _: target)
    monkeypatch.setattr(steps, "_connection", lambda _: SimpleNamespace(target="fake", locator={}))
    monkeypatch.setattr("daskup.cli.self_check.command.Interruptions", lambda: None)
    monkeypatch.setattr(Throwaway, "has_state", True)
    monkeypatch.setattr(Throwaway, "resources", lambda _: [])
    monkeypatch.setattr(Throwaway, "daskup", lambda *_, **__: Done(1, "", "Access denied."))
    result = CliRunner().invoke(main, ["self-check", "--clean-up"])
    assert (result.exit_code, folder.exists()) == (1, True)
    for words in (
        "by hand",
        "daskup-self-check-a1b2c3 in its name",
        "disks: disk-1, disk-2",
        "look for roles",
    ):
        assert words in result.stderr


def test_every_target_has_one():
    assert all(self_check_of(each).costs for each in TARGETS)


def test_a_whole_life_with_a_secret_setting(project):
    preload = "import os; assert os.environ['TOKEN'].endswith('company')\n"
    project.configure(workers=30, dask={"distributed.scheduler.preload": [preload]})
    project.daskup("pulumi", "--", "config", "set", "--secret", "--path", "daskup:env.TOKEN", SECRET)
    report, said = self_check.passes(project, "--workers=1")
    assert report["made"].keys() == {"folders", "processes"}
    assert "daskup:env.TOKEN" in report["settings"]
    assert SECRET not in said + json.dumps(report)
    assert project.node_folders() == []


@pytest.mark.long
def test_a_failed_start_is_reported_and_destroyed(project):
    preload = "import os; raise SystemExit(os.environ['TOKEN'])\n"
    project.configure(env={"TOKEN": SECRET}, dask={"distributed.scheduler.preload": [preload]})
    report, said = self_check.check(project, expect=1)
    assert self_check.statuses(report) == "fssssspp"
    assert "The start failed" in report["steps"][0]["detail"]
    assert SECRET not in said + json.dumps(report)
    assert project.node_folders() == []

    project.configure(wokers=1)
    said = project.daskup("self-check", "--settings=Pulumi.dev.yaml", "--yes", expect=2).stderr
    assert ("did you mean daskup:workers" in said, list(project.home.glob("self-checks/*"))) == (True, [])


@pytest.mark.long
def test_it_cleans_up_after_ctrl_c_and_after_a_kill(project):
    command = [*DASKUP, "self-check", "--target=local", "--workers=1", "--yes"]
    with project.start(*command) as check:
        eventually(lambda: project.node_folders() and project.pids("scheduler"), 120)
        assert "No self-check has left" in project.daskup("self-check", "--clean-up").stdout
        check.send_signal(signal.SIGINT)
        output, errors = check.communicate(timeout=300)
    assert (check.returncode, "was interrupted" in output) == (130, True), errors
    assert self_check.statuses(self_check.read_report(project)).endswith("sssspp")
    assert project.node_folders() == []

    with project.start(*command) as check:
        next(line for line in check.stderr if line.startswith("==> smoke"))
        check.kill()
    assert project.pids("scheduler")
    assert "and none after" in project.daskup("self-check", "--clean-up").stdout
    assert (project.node_folders(), list(project.home.glob("self-checks/*"))) == ([], [])
