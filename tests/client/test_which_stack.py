"""A name must lead to the stack and the cluster that the user means."""

import gzip
import json
import os
import pickle
import re
from pprint import pformat

import pytest
from IPython.lib.pretty import pretty

from daskup.cli.engine import require_own_stack
from daskup.client import locks, private_state
from daskup.client.locate import find_connection, find_outputs
from daskup.client.outputs import with_secrets_hidden
from daskup.client.stack import find_stack
from daskup.errors import UsageError
from daskup.record import Connection, Credentials, Expectations

PRIVATE = ("analytics", "dev")


@pytest.fixture
def user(empty_project, monkeypatch):
    """In the folder of a project whose `dev` is deployed in private state."""
    project = empty_project.scaffold()
    monkeypatch.setenv("DASKUP_HOME", str(project.home))
    monkeypatch.setenv("PULUMI_HOME", str(project.env["PULUMI_HOME"]))
    monkeypatch.chdir(project.folder)
    project.credentials = project.env["PULUMI_HOME"] / "credentials.json"
    project.credentials.parent.mkdir()
    project.checkpoint = private_state.state_folder() / ".pulumi/stacks/analytics/dev.json"
    project.checkpoint.parent.mkdir(parents=True)
    (private_state.state_folder() / ".pulumi/meta.yaml").write_text("version: 1\n")
    project.checkpoint.write_text(checkpoint("daskup:index:DaskCluster"))
    private_state.note_folder(*PRIVATE, project.folder)
    return project


def checkpoint(*types):
    resources = [{"urn": f"urn:pulumi:dev::analytics::{each}::a", "type": each} for each in types]
    latest = {"manifest": {"time": "2026-01-01T00:00:00Z"}, "resources": resources}
    return json.dumps({"version": 3, "checkpoint": {"stack": "organization/analytics/dev", "latest": latest}})


def log_in(user):
    user.credentials.write_text(json.dumps({"current": f"file://{user.state}"}))


@pytest.mark.parametrize("name", ["acme/dev", "acme/analytics/dev"])
def test_an_organizations_stack_is_never_the_private_one(user, name):
    with pytest.raises(UsageError, match="organization acme, and you are logged in to no backend"):
        find_stack(name)
    log_in(user)
    assert (find_stack(name).name, find_stack(name).private) == (name, None)
    private_state.retire(*PRIVATE, "s3://elsewhere", user.stack_file)
    assert (find_stack(name).moved_to, find_stack("dev").moved_to) == (None, "s3://elsewhere")


@pytest.mark.parametrize("name", ["dev", "organization/dev", "organization/analytics/dev"])
def test_no_spelling_reaches_a_namesakes_stack(user, name, tmp_path, monkeypatch):
    assert find_stack(name).private == PRIVATE
    (tmp_path / "Pulumi.yaml").write_text("name: analytics")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="is deployed from"):
        find_stack(name)


def test_another_project_may_reach_the_stack_but_not_deploy_it(user):
    (user.folder / "Pulumi.yaml").write_text("name: other")
    stack = find_stack("organization/analytics/dev")
    assert stack.private == PRIVATE
    with pytest.raises(UsageError, match="Change to the folder of analytics"):
        require_own_stack(stack.project, stack)


@pytest.mark.parametrize("name", [None, "dev", "organization/analytics/dev"])
@pytest.mark.parametrize("how", ["variable", "project"])
def test_a_new_backend_does_not_hide_the_private_stack(user, monkeypatch, name, how):
    team = f"file://{user.state}"
    monkeypatch.setattr("daskup.client.stack._default_name", lambda _: "dev")
    if how == "variable":
        monkeypatch.setenv("PULUMI_BACKEND_URL", team)
    else:
        (user.folder / "Pulumi.yaml").write_text(f"name: analytics\nbackend:\n  url: {team}")
    with pytest.raises(UsageError, match=f"private state, but .* in {team}") as refusal:
        find_stack(name)
    assert (find_stack("acme/dev").private, find_stack("prod").private) == (None, None)
    for_private, for_other = re.findall(r"set (\w+)=(\S+?)[.,](?:\s|$)", str(refusal.value))
    with monkeypatch.context() as context:
        context.setenv(*for_other)
        assert (find_stack(name).private, find_stack(name).backend_url()) == (None, team)
    with monkeypatch.context() as context:
        context.setenv(*for_private)
        assert find_stack(name).private == PRIVATE
    user.checkpoint.write_text(checkpoint())
    assert find_stack(name).backend_url() == team


def test_a_new_project_name_does_not_hide_the_private_stack(user, monkeypatch):
    (user.folder / "Pulumi.yaml").write_text("name: other")
    with pytest.raises(UsageError, match=r"put `name: analytics` back in Pulumi\.yaml"):
        find_stack("dev")
    monkeypatch.setenv("DASKUP_OTHER_STACK", "1")
    assert find_stack("dev").private == ("other", "dev")


def test_an_encrypted_login_is_a_login(user, tmp_path, monkeypatch):
    user.checkpoint.unlink()
    user.credentials.write_text(json.dumps({"$pulumiSecureStore": 1, "algo": "aes-256-gcm", "data": "AA=="}))
    assert find_stack("dev").private is None
    # Only a newer Pulumi than the tests' can open that file.
    whoami = json.dumps({"user": "me", "url": f"file://{user.state}"})
    (tmp_path / "pulumi").write_text(f"#!/bin/sh\n[ \"$1 $2\" = 'whoami --json' ] && echo '{whoami}'")
    (tmp_path / "pulumi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    lock = user.state / ".pulumi/locks/organization/analytics/dev/1.json"
    lock.parent.mkdir(parents=True)
    lock.touch()
    assert locks.lock_files(find_stack("dev")) == [lock]


def test_compressed_state_counts_while_it_is_deployed(user):
    log_in(user)
    user.checkpoint.unlink()
    compressed = user.checkpoint.with_suffix(".json.gz")
    compressed.write_bytes(gzip.compress(checkpoint().encode()))
    assert find_stack("dev").private is None
    compressed.write_bytes(gzip.compress(checkpoint("daskup:index:DaskCluster").encode()))
    assert len(find_stack("dev").stored_state()["resources"]) == 1
    compressed.rename(compressed.with_suffix(".zst"))
    assert private_state.stored_stacks() == [PRIVATE]
    private_state.retire(*PRIVATE, "s3://elsewhere", user.stack_file)
    assert private_state.stored_stacks() == []


def test_no_variable_changes_the_private_layout_and_a_changed_one_is_noticed(user, monkeypatch):
    names = ["DIY_BACKEND_GZIP", "DIY_BACKEND_ZSTD", "SELF_MANAGED_STATE_GZIP", "DIY_BACKEND_LEGACY_LAYOUT"]
    for name in names:
        monkeypatch.setenv(f"PULUMI_{name}", "true")
    assert [name for name in names if f"PULUMI_{name}" in find_stack("dev").env()] == []
    user.checkpoint.rename(user.checkpoint.parents[1] / "dev.json")
    with pytest.raises(UsageError, match="pulumi state upgrade"):
        find_stack("dev")


def record(address):
    credentials = Credentials(authority="ca", certificate="crt", key="the-key")
    expected = Expectations(workers=1, engine="pandas")
    return Connection(
        stack="dev", target="local", address=address, credentials=credentials, expected=expected
    ).to_output()


SEVERAL = {
    "etl": {"connection": record("a"), "ec2ClusterKwargs": {"security": "the-key"}},
    "teams": {"ml": record("b")},
    "shards": [{"connection": record("c")}],
    "database": {"connection": {"host": "db", "version": 16}, "password": "the-password"},
}


def test_one_of_several_clusters_is_chosen_by_name(user):
    chosen = [find_connection(name, SEVERAL).address for name in (":etl", ":teams.ml", ":shards.0")]
    assert chosen == ["a", "b", "c"]
    assert find_outputs(":etl", SEVERAL)[0] == SEVERAL["etl"]
    assert find_connection(None, {"etl": SEVERAL["etl"], "database": SEVERAL["database"]}).address == "a"
    assert find_connection(None, SEVERAL | {"connection": record("top")}).address == "top"
    for name, words in ((None, "has several clusters"), (":elt", "has no cluster called elt")):
        with pytest.raises(UsageError, match=f"{words}.*one of: :etl, :shards.0, :teams.ml"):
            find_connection(name, SEVERAL)
    with pytest.raises(UsageError, match="no cluster called etl"):
        find_connection(":etl", {"connection": record("top")})
    with pytest.raises(UsageError, match="saved without its secrets"):
        find_connection(None, {"etl": {"connection": "[secret]"}})
    with pytest.raises(UsageError, match="acts on a whole stack"):
        find_stack("dev:etl")


@pytest.mark.parametrize("show", [repr, str, pformat, pretty])
def test_outputs_show_no_secret_at_any_depth(show):
    values = SEVERAL | {"tokens": ["the-token"], "bucket": "lake"}
    by_pulumi = values | {"database": {"connection": {}, "password": "[secret]"}, "tokens": ["[secret]"]}
    outputs = with_secrets_hidden(values, by_pulumi)
    assert outputs == json.loads(json.dumps(outputs)) == values
    assert "lake" in show(outputs)
    parts = [outputs[name] for name in SEVERAL] + [outputs["etl"]["connection"], outputs["teams"]["ml"]]
    for part in (outputs, pickle.loads(pickle.dumps(outputs)), *parts):
        assert "the-" not in show(part)
