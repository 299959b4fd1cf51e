"""Hosts with real OpenSSH servers. Each has its own network, processes and home, behind a jump host."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.testbeds.commands import eventually, execute
from tests.testbeds.faults import means
from tests.testbeds.login.site import Site

NAMES = ("gpu1", "gpu2", "gpu3")
# As the namespace's first process, the shell reaps orphans.
_BOOT = 'hostname "$0" && mount --no-mtab --bind "$1" "$2" && /usr/sbin/sshd -oPidFile=none && cat; true'

_KNOCK = """
import socket, ssl, sys

context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
for port in sys.argv[2:]:
    try:
        with context.wrap_socket(socket.create_connection((sys.argv[1], int(port)), 10)) as connection:
            is_refused = not connection.recv(1)
    except ssl.SSLError as error:
        is_refused = "CERTIFICATE_REQUIRED" in str(error) or isinstance(error, ssl.SSLEOFError)
    except TimeoutError:
        is_refused = False
    except ConnectionError:
        is_refused = True
    if not is_refused:
        print(port)
"""


class Hosts(Site):
    def __init__(self, scratch_folder):
        self._running = {}
        super().__init__(scratch_folder, Path(__file__).with_name("system.sh"))
        self.reset()

    def home_of(self, name):
        return self.home.with_name(f"home-{name}")

    def boot(self, name):
        isolate = ["ip", "netns", "exec", name, "unshare", "--uts", "--pid", "--fork", "--mount-proc"]
        command = [
            *self._enter,
            "root",
            "/",
            *isolate,
            "sh",
            "-c",
            _BOOT,
            name,
            self.home_of(name),
            self.home,
        ]
        self._running[name] = subprocess.Popen(
            command, stdin=subprocess.PIPE, cwd="/", env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        )
        eventually(lambda: not self.ssh(name, "true", expect=None).returncode)

    def power_off(self, name):
        means.kill(*self.processes_on(name, of_user=False)[2:])
        with self._running.pop(name):
            pass

    def processes_on(self, name, of_user=True):
        """With `of_user`, those of the ordinary user that are no login's own."""
        found = psutil.Process(self._running[name].pid).children(recursive=True)
        return [each for each in found if not of_user or _is_left_by_user(each)]

    def on(self, name, *command, **options):
        """As root, in that host's network."""
        return self.admin("ip", "netns", "exec", name, *command, **options)

    def inside(self, name, *command):
        """As root, among that host's mounts."""
        first = self.processes_on(name, of_user=False)[-1]
        return execute("nsenter", f"--target={first.pid}", "--mount", *command)

    def beyond_loopback(self, name):
        """The addresses and ports that listen there, but for sshd's."""
        found = [line.split()[4] for line in self.on(name, "ss", "-Hltun").stdout.splitlines()]
        places = {tuple(each.rsplit(":", 1)) for each in found}
        return {each for each in places if each[0] not in ("127.0.0.1", "[::1]") and each[1] != "22"}

    def open_without_a_key(self, name):
        """Those that answer a neighbour who has no certificate."""
        ports = [port for _, port in self.beyond_loopback(name)]
        return set(self.run(sys.executable, "-c", _KNOCK, name, *ports).stdout.split())

    @contextmanager
    def apart(self, name, other):
        route = ("blackhole", f"192.0.2.1{other[-1]}")
        self.on(name, "ip", "route", "add", *route)
        try:
            yield
        finally:
            self.on(name, "ip", "route", "delete", *route)

    def leftovers_on(self, name):
        folders = (self.home_of(name) / ".daskup/ssh").glob("*")
        return [*self.processes_on(name), *(each for each in folders if each.name != "environments")]

    def reset(self):
        for name in NAMES:
            if name in self._running:
                self.power_off(name)
            shutil.rmtree(self.home_of(name), ignore_errors=True)
            (self.home_of(name) / "bin").mkdir(parents=True)
            self.give(self.home_of(name))
            self.boot(name)

    def close(self):
        for name in list(self._running):
            self.power_off(name)
        super().close()


def _is_left_by_user(process):
    try:
        return (
            process.uids().real != 0
            and process.name() not in ("sshd", "bash")
            and process.status() != "zombie"
        )
    except psutil.Error:
        return False
