"""The SSM tunnel, past the hour at which AWS closes the plugin's socket."""

import json
import shlex
import signal
import socket
import threading
import urllib.error
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from daskup.backends.aws import route
from daskup.backends.aws.account import Account
from daskup.backends.aws.identity import Identity
from daskup.backends.ports import listening
from tests.testbeds.aws.cloud import REGION
from tests.testbeds.commands import command_line, eventually


def echoes(connection):
    connection.sendall(b"x")
    return connection.recv(1) == b"x"


def plugins():
    return [
        each for each in psutil.Process().children(recursive=True) if "session_plugin" in command_line(each)
    ]


def test_connections_outlive_the_keys_and_a_failed_resume_is_noticed(cloud, tmp_path, monkeypatch):
    def issue(key):
        # They last so briefly that botocore asks for new ones at each use.
        expiry = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
        keys = {"AccessKeyId": key, "SecretAccessKey": "x", "SessionToken": "y", "Expiration": expiry}
        (tmp_path / "keys").write_text(json.dumps({"Version": 1, **keys}))

    probed = threading.Event()

    def echo(connection):
        heard = b""
        with suppress(ConnectionError):
            while data := connection.recv(100):
                heard += data
                connection.sendall(data)
        if heard.startswith(b"daskup"):
            probed.set()

    def resumes():
        return [call["key"] for call in cloud.calls() if call["operation"] == "ResumeSession"]

    (tmp_path / "config").write_text(
        f"[profile sso]\ncredential_process = cat {shlex.quote(f'{tmp_path}/keys')}\n"
    )
    account = Account(Identity(region=REGION, profile="sso", sharedConfigFiles=[f"{tmp_path}/config"]))
    cloud.allow_sessions()
    issue("first-key")
    with (
        listening(echo) as far,
        route.tunnel(lambda: (account, "i-0123456789abcdef0"), far) as port,
        socket.create_connection(("127.0.0.1", port), 60) as connection,
    ):
        assert echoes(connection)
        (plugin,) = plugins()
        assert not [value for value in plugin.environ().values() if value.endswith("-key")]
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(plugin.environ()["AWS_CONTAINER_CREDENTIALS_FULL_URI"])

        cloud.expire("first-key")
        issue("second-key")
        plugin.send_signal(signal.SIGUSR1)
        assert eventually(resumes) == ["second-key"]
        # A probe that was still under way would keep its long limit through the next resume.
        assert probed.wait(60)
        assert echoes(connection)
        assert plugins() == [plugin]

        monkeypatch.setattr(route, "_PROBE_SECONDS", 0.5)
        cloud.answer(400, ResumeSession={"__type": "DoesNotExistException"})
        plugin.send_signal(signal.SIGUSR1)
        with suppress(ConnectionResetError):  # The client learns of it, and does not hang.
            assert connection.recv(1) == b""
        eventually(lambda: plugins() and route.accepts("127.0.0.1", port, 1))
        with socket.create_connection(("127.0.0.1", port), 60) as again:
            assert echoes(again)
    assert plugins() == []
