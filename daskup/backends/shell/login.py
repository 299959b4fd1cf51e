"""A shell on a login node or a host: this machine's, or one through the user's own ssh."""

import base64
import os
import random
import secrets
import selectors
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from importlib import resources
from pathlib import Path

from daskup.errors import ClusterError
from daskup.program_variables import inherited_by_nodes

_SECONDS = 120
_NO_PROMPTS = {
    "BatchMode": "yes",
    "ConnectTimeout": "20",
    "ServerAliveInterval": "15",
    "ClearAllForwardings": "yes",
    # Or the user's later logins would hang on ours, and end with it.
    "ControlMaster": "no",
    "RemoteCommand": "none",
    "RequestTTY": "no",
}
# When many log in at once, sshd drops some before it has said a word (MaxStartups).
_TURNED_AWAY = "exchange_identification"
_WOULD_PROMPT = ("Permission denied", "Host key verification failed", "Too many authentication failures")


class LoginError(ClusterError):
    """No shell answers."""


class CommandError(ClusterError):
    """A command in the shell failed. The message is its own."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Login:
    def __init__(self, host: str | None) -> None:
        self.host = host
        self._scripts = [script_of(__name__, "site.sh")]
        self._scripts_sent = 0
        self._has_own_master = False
        self._lock = threading.Lock()
        self._shell: subprocess.Popen[bytes] | None = None
        # In /tmp, as a socket's path must be short.
        self._scratch = Path(tempfile.mkdtemp(prefix="daskup-", dir="/tmp"))
        self._shells: list[subprocess.Popen[bytes]] = []
        weakref.finalize(self, _clean_up, self._shells, self._scratch)

    @property
    def place(self) -> str:
        return self.host or "this machine"

    def load(self, script: bytes) -> None:
        """Has the shell read more functions before the next call."""
        self._scripts += [] if script in self._scripts else [script]

    def write(self, folder: str, files: Mapping[str, str | bytes]) -> None:
        """Each is replaced in one step, and only its owner may read it."""
        arguments = []
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            arguments += [f"{folder}/{name}", base64.b64encode(data).decode()]
        self.call("write", *arguments)

    def read(self, folder: str, *patterns: str, what: str = "ends") -> dict[str, str]:
        """By name, the ends or the sizes of the files that match."""
        parts = self.call("each_file", what, folder, *patterns).decode(errors="replace").split("\0")
        # On NFS, a file that is being replaced may read as empty.
        return {name: text for name, text in zip(parts[::2], parts[1::2], strict=False) if text}

    def expand(self, folder: str) -> str:
        return self.call("variable", "HOME").decode() + folder[1:] if folder.startswith("~/") else folder

    def sees(self, folder: str) -> bool:
        try:
            self.call("has_folder", folder)
        except CommandError:
            return False
        return True

    def call(self, function: str, *arguments: str) -> bytes:
        """Calls `daskup_FUNCTION` of site.sh, or of a script that was loaded."""
        marker = secrets.token_hex(8)
        with self._lock:
            reply = self._exchange_patiently(
                shlex.join(["daskup_call", marker, function, *arguments]), marker
            )
        output, status, errors = reply.split(b" ")
        if int(status):
            said = base64.b64decode(errors).decode(errors="replace").strip()
            raise CommandError(
                said or f"`{function}` failed on {self.place}, with status {int(status)}", int(status)
            )
        return base64.b64decode(output)

    def start_ssh(
        self, *options: str, command: tuple[str, ...] = (), **streams: int
    ) -> subprocess.Popen[bytes]:
        assert self.host
        if not shutil.which("ssh"):
            raise LoginError(f"Reaching {self.host} needs OpenSSH's `ssh`, which is not on PATH.")
        settings = [f"-o{name}={value}" for name, value in _NO_PROMPTS.items()]
        shared = [f"-oControlPath={self._scratch}/ssh"] if self._has_own_master else []
        return _start(["ssh", *options, *settings, *shared, "--", self.host, *command], **streams)

    def _exchange_patiently(self, line: str, marker: str) -> bytes:
        pauses = [1, 2, 4, 8]
        while True:
            try:
                return self._exchange(line, marker)
            except BaseException as error:
                self._shell = None
                _end(self._shells)
                if not (pauses and isinstance(error, LoginError) and _TURNED_AWAY in str(error)):
                    raise
            time.sleep(pauses.pop(0) * random.uniform(0.5, 1.5))

    def _exchange(self, line: str, marker: str) -> bytes:
        if self._shell is None or self._shell.poll() is not None:
            self._shell, self._scripts_sent = self._open(), 0
        script, self._scripts_sent = b"".join(self._scripts[self._scripts_sent :]), len(self._scripts)
        assert self._shell.stdin
        assert self._shell.stdout
        with suppress(BrokenPipeError):  # Its last words come below.
            self._shell.stdin.write(script + os.fsencode(line) + b"\n")
            self._shell.stdin.flush()
        deadline = time.monotonic() + _SECONDS
        received = bytearray()
        # Login scripts may print before it.
        while not (received.endswith(b"\n") and (reply := received.partition(f"{marker} ".encode())[2])):
            if not _is_readable(self._shell.stdout.fileno(), deadline - time.monotonic()):
                raise LoginError(f"The shell on {self.place} gave no answer in {_SECONDS} s.")
            if not (data := os.read(self._shell.stdout.fileno(), 2**20)):
                raise self._explain_end()
            received += data
        return bytes(reply[:-1])

    def _open(self) -> subprocess.Popen[bytes]:
        _end(self._shells)
        with (self._scratch / "errors").open("wb") as errors:
            streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors.fileno()}
            if self.host:
                (self._scratch / "ssh").unlink(missing_ok=True)
                # Tunnels share the user's open login if there is one, and else this shell's.
                self._has_own_master = False
                quiet = dict.fromkeys(streams, subprocess.DEVNULL)
                self._has_own_master = bool(self.start_ssh("-O", "check", command=(), **quiet).wait())
                master = ["-oControlMaster=yes", "-oControlPersist=no"] if self._has_own_master else []
                shell = self.start_ssh(*master, command=("bash", "-l", "-s"), **streams)
            else:
                shell = _start(["bash", "-s"], **streams)
        self._shells.append(shell)
        return shell

    def _explain_end(self) -> LoginError:
        assert self._shell
        with suppress(subprocess.TimeoutExpired):
            self._shell.wait(2)
        lines = (self._scratch / "errors").read_text(errors="replace").strip().splitlines()
        said = " ".join(line.strip() for line in lines[-4:]) or "nothing"
        if not self.host:
            return LoginError(f"The shell ended, and said: {said}")
        if any(sign in said for sign in _WOULD_PROMPT):
            return LoginError(
                f"`ssh {self.host}` needs an answer from you, and daskup cannot prompt: {said} Log in once "
                "yourself. Then load your key with `ssh-add`, or for a password or second factor keep that "
                "login open, with ControlMaster, ControlPath and ControlPersist in ~/.ssh/config."
            )
        return LoginError(f"`ssh {self.host}` failed: {said}")


def script_of(module: str, name: str) -> bytes:
    """A file beside that module, which may be in a zip."""
    return resources.files(module.rpartition(".")[0]).joinpath(name).read_bytes()


def _is_readable(descriptor: int, seconds: float) -> bool:
    with selectors.DefaultSelector() as selector:  # Plain select() fails with over 1023 files open.
        selector.register(descriptor, selectors.EVENT_READ)
        return bool(selector.select(seconds))


def _start(command: list[str], **streams: int) -> subprocess.Popen[bytes]:
    env = {name: value for name, value in inherited_by_nodes().items() if not name.startswith("PULUMI_")}
    # With no terminal and no askpass, a jump host cannot prompt either. Nor does Ctrl-C cut the way.
    return subprocess.Popen(
        command,
        env=env | ({"SSH_ASKPASS_REQUIRE": "never"} if command[0] == "ssh" else {}),
        start_new_session=True,
        stdin=streams["stdin"],
        stdout=streams["stdout"],
        stderr=streams["stderr"],
    )


def _end(shells: list[subprocess.Popen[bytes]]) -> None:
    while shells:
        with suppress(BrokenPipeError), shells.pop() as shell:
            shell.terminate()


def _clean_up(shells: list[subprocess.Popen[bytes]], scratch: Path) -> None:
    _end(shells)
    shutil.rmtree(scratch, ignore_errors=True)
