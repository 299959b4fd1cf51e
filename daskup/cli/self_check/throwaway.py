"""The throw-away stack: a project in daskup's home with a backend of its own, and the commands run in it."""

import fcntl
import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any, Self

import click

from daskup.backends.self_check import SELF_CHECK_PROJECT
from daskup.cli.init_command import fill_template, share_this_environment
from daskup.cli.self_check.config import Config, files_named
from daskup.client.outputs import plain
from daskup.client.pulumi_cli import output_of, run_quietly
from daskup.home import home, private_folder
from daskup.node.folder import write_private
from daskup.program_variables import SETTINGS_MARKER

JOB_FOLDER = "self-check-job"
_FOLDER = "self-checks"
_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END[A-Z ]*-----|\Z)", re.DOTALL)
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s@]+(?=@)")
# With no terminal, Pulumi prints dots while it waits.
_NO_NEWS = re.compile(r"\s*|@ [a-z ]+\.+")
_POLL_SECONDS = 0.25


def say(line: str) -> None:
    with suppress(OSError):  # A lost terminal must not end the clean-up.
        click.echo(line, err=True)


class Interruptions:
    """Counts the signals that would end this process, so that it can clean up first."""

    def __init__(self) -> None:
        self.count = 0
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores a signal on purpose.
                signal.signal(number, self._note)

    def _note(self, number: int, _frame: object) -> None:
        # `timeout` and CI runners send several, so only Ctrl-C counts as a second signal.
        self.count += number == signal.SIGINT or not self.count


@dataclass(frozen=True)
class Done:
    status: int
    stdout: str
    # Both streams, without secrets.
    output: str


class Throwaway:
    def __init__(self, folder: Path) -> None:
        """Raises BlockingIOError while another process has this folder."""
        self.folder, self.name = folder, folder.name
        self.interruptions: Interruptions | None = None
        self.bad_settings = folder / "bad-settings"
        lock = os.open(folder, os.O_RDONLY)
        weakref.finalize(self, os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self.secrets: set[str] = set()
        self._env = {name: value for name, value in os.environ.items() if name != "PULUMI_CONFIG_PASSPHRASE"}
        self._env |= {
            "PULUMI_BACKEND_URL": f"file://{folder / 'state'}",
            "PULUMI_CONFIG_PASSPHRASE_FILE": str(folder / "passphrase"),
            "PULUMI_STACK": self.name,
            "NO_COLOR": "1",
            SETTINGS_MARKER: str(self.bad_settings),
        }

    @classmethod
    def new(cls) -> Self:
        return cls(private_folder(_FOLDER, secrets.token_hex(3)))

    @classmethod
    def abandoned(cls) -> Iterator[Self]:
        """Those of checks that were killed, or that could not destroy their stack."""
        for folder in sorted(home().glob(f"{_FOLDER}/*/")):
            with suppress(BlockingIOError, FileNotFoundError):
                yield cls(folder)

    def write_project(self, config: Config, source: Path) -> None:
        """`source` is the folder from which the config's relative paths start."""
        self.secrets = config.secrets
        (self.folder / "state").mkdir()
        write_private(self.folder / "passphrase", secrets.token_urlsafe(32))
        share_this_environment(self.folder / ".venv")
        (self.folder / "Pulumi.yaml").write_bytes(fill_template("project.yaml", name=SELF_CHECK_PROJECT))
        (self.folder / "__main__.py").write_bytes(fill_template("main.py.txt"))
        (self.folder / JOB_FOLDER).mkdir()
        shutil.copy(Path(__file__).with_name("job.py.txt"), self.folder / JOB_FOLDER / "job.py")
        write_private(self._stack_file, config.open_text())
        for path in files_named(config, source):
            if not (link := self.folder / path).exists() and path.parts[0] != ".venv":
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(source / path)
        self._pulumi("stack", "init", "--no-select", self.name)
        for key, value in config.secret_values().items():
            self._pulumi("config", "set", "--secret", f"--stack={self.name}", key, stdin=value)

    def set_idle_timeout(self, duration: str) -> None:
        self._pulumi("config", "set", f"--stack={self.name}", "daskup:idleTimeout", duration)

    @property
    def has_state(self) -> bool:
        return any((self.folder / "state").glob(f".pulumi/stacks/**/{self.name}.json*"))

    def resources(self) -> list[dict[str, Any]]:
        """With their secrets in plain."""
        exported = json.loads(self._pulumi("stack", "export", "--show-secrets", f"--stack={self.name}"))
        return list(plain((exported.get("deployment") or {}).get("resources") or []))

    def daskup(self, *arguments: str, shown: bool = True, may_cancel: bool = True) -> Done:
        """Run a command as a user would, but in a session of its own, where only this process signals it."""
        # Files, since a pipe would break if this process were killed.
        paths = [self.folder / "stdout", self.folder / "stderr"]
        with paths[0].open("wb") as stdout, paths[1].open("wb") as stderr:
            command = subprocess.Popen(
                [sys.executable, "-P", "-m", "daskup", *arguments],
                cwd=self.folder,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        try:
            self._follow(command, paths if shown else [], may_cancel)
        except KeyboardInterrupt:  # Before anything is made, Ctrl-C is not put off.
            command.send_signal(signal.SIGINT)
            command.wait()
            raise
        out, errors = (path.read_text(errors="replace") for path in paths)
        return Done(command.returncode, out, self.without_secrets(out + errors))

    def _follow(self, command: subprocess.Popen[bytes], shown: list[Path], may_cancel: bool) -> None:
        lines_shown, passed_on = [0, 0], 0
        while True:
            has_ended = command.poll() is not None
            for index, path in enumerate(shown):
                lines = self.without_secrets(path.read_text(errors="replace") + "\n" * has_ended).split("\n")
                for line in filterfalse(_NO_NEWS.fullmatch, lines[lines_shown[index] : -1]):
                    say(f"    {line}")
                lines_shown[index] = len(lines) - 1
            if has_ended:
                return
            if may_cancel and self.interruptions and self.interruptions.count > passed_on:
                passed_on = self.interruptions.count
                say(
                    "Interrupted. The stack is destroyed once this step has ended. Another Ctrl-C hurries it."
                )
                command.send_signal(signal.SIGINT)
            time.sleep(_POLL_SECONDS)

    def without_secrets(self, text: str) -> str:
        parts = {line.strip() for secret in self.secrets for line in secret.splitlines()} - {""}
        for part in sorted(parts, key=len, reverse=True):
            text = text.replace(part, "[secret]")
        return _LOGIN_IN_URL.sub("[secret]", _KEY.sub("[secret]", text))

    def remove(self) -> None:
        shutil.rmtree(self.folder)

    @property
    def _stack_file(self) -> Path:
        return self.folder / f"Pulumi.{self.name}.yaml"

    def _pulumi(self, *arguments: str, stdin: str = "") -> str:
        return output_of(run_quietly(arguments, self.folder, self._env, stdin))
