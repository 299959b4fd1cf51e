"""Stacks as each release stored them, in tests/releases. RECORD_RELEASE=1 adds today's."""

import json
import os
import re
import sys
from datetime import timedelta
from importlib.metadata import version
from unittest.mock import patch

import pytest
import yaml

from daskup.infra import certificates
from daskup.infra.interrupted import plain
from daskup.record import Connection
from daskup.targets import target_of
from tests.testbeds.commands import ROOT
from tests.testbeds.faults.keys import replace_certificates

FOLDER = ROOT / "tests/releases"
_RECORDING = [version("daskup")] if os.environ.get("RECORD_RELEASE") else []
each_release = pytest.mark.parametrize(
    "release", _RECORDING or sorted(path.name for path in FOLDER.glob("*.*"))
)


class StoredStack:
    """`places` names what differs between machines. The stored files have those names in its place."""

    def __init__(self, stack, release, name, **places):
        self._stack = stack
        self._folder = FOLDER / release / name
        self._places = {**places, "root": stack.home.parent, "python": os.path.realpath(sys.prefix)}

    def open(self, **settings):
        """Imports the state into a new backend. `settings` are for recording only."""
        if _RECORDING:
            self._record(settings)
        stack = self._stack
        stack.write_stack_file(self._with_places((self._folder / "Pulumi.dev.yaml").read_text()))
        stack.import_state((self._folder / "state.json").read_text())
        exported = self._with_places(stack.pulumi("stack", "export", "--show-secrets").stdout)
        stack.import_state(exported)
        self._resources = json.loads(exported)["deployment"]["resources"]

        record = json.loads(self._with_places((self._folder / "connection.json").read_text()))
        in_state = stack.outputs()["connection"]
        record["credentials"]["key"] = in_state["credentials"]["key"]
        assert record == in_state
        connection = Connection.from_output(record, "The stored record")
        assert _holds(connection.to_output(), record)
        assert target_of(connection).billing
        self.outputs = stack.folder / "stored.json"
        self.outputs.write_text(json.dumps(record))
        return self

    def properties(self, name):
        """Of a resource. With them a test can bring about what the state says is running."""
        return next(plain(each["outputs"]) for each in self._resources if each["urn"].endswith(f"::{name}"))

    def outputs_of(self, package):
        return [plain(each["outputs"]) for each in self._resources if each["type"].startswith(package)]

    def _with_places(self, text):
        for name, place in self._places.items():
            text = text.replace(f"@{name}@", str(place))
        return text

    def _without_places(self, text):
        for name, place in self._places.items():
            text = text.replace(str(place), f"@{name}@")
        assert not re.search(rf"{ROOT}|{sys.prefix}|pytest", text)
        return text

    def _record(self, settings):
        stack = self._stack
        stack.configure(**settings)
        stack.up()
        with patch.object(certificates, "_VALID_FOR", timedelta(days=36500)):  # Or a renewal would come due.
            replace_certificates(stack, certificates.issue())
        stack.up()
        record = stack.outputs()["connection"]
        record["credentials"]["key"] = "in state.json"
        exported = json.loads(stack.pulumi("stack", "export", "--show-secrets").stdout)
        stack.pulumi("destroy", "--yes", "--skip-preview")
        for resource in exported["deployment"]["resources"]:
            resource.pop("sourcePosition", None)
            resource.pop("stackTrace", None)
        # The zips are large, and every release has its own.
        text = re.sub(r"UEsDB[A-Za-z0-9+/=]{1000,}", "", json.dumps(exported))
        stack.import_state(self._without_places(text))
        encrypted = json.dumps(json.loads(stack.pulumi("stack", "export").stdout))
        config = {"config": yaml.safe_load(stack.stack_file.read_text())["config"]}
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / "state.json").write_text(encrypted.replace('{"urn": ', '\n{"urn": ') + "\n")
        (self._folder / "connection.json").write_text(
            self._without_places(json.dumps(record, indent=1)) + "\n"
        )
        (self._folder / "Pulumi.dev.yaml").write_text(self._without_places(yaml.safe_dump(config)))


def _holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and _holds(whole[key], each) for key, each in part.items())
    return whole == part
