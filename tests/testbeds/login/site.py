"""A login node with an ordinary user, in namespaces of its own. The tests' network reaches only its sshd."""

import os
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.testbeds.commands import eventually, execute
from tests.testbeds.docker.engine import require_private_network
from tests.testbeds.downloads import require
from tests.testbeds.login import folders
from tests.testbeds.slurm import tools

USER = "alice"
UID = 61000
FABRIC_ADDRESS = "192.0.2.1"
_HERE = Path(__file__).parent
_LINK = "site"
_LAPTOP_ADDRESS = "203.0.113.1"
_LOGIN_ADDRESS = "203.0.113.2"
_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


class Site:
    """The laptop's aliases are in ssh_config."""

    def __init__(self, scratch_folder, system, files=None, **settings):
        """`system` is the script that site.sh reads. It finds `files` in the scratch folder."""
        require(tools.READY)
        require_private_network()
        self._scratch = Path(scratch_folder).resolve() / "site"
        self.home = self._scratch / "home"
        self.logs = self._scratch / "logs"
        self._laptop = self._scratch / "laptop"
        self.laptop_env = {"PATH": f"{self._laptop / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        self._write_files(files or {})
        self._daemons = self._start(system, settings)
        try:
            eventually(self._started, 180)
            (init,) = psutil.Process(self._daemons.pid).children()
            self._enter = ["sh", str(_HERE / "enter.sh"), str(init.pid)]
            self.command_prefix = [*self._enter, USER, str(self.home)]
            self._link(init.pid)
            eventually(self._is_ready)
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        """Ends the PID namespace's first process, which takes every daemon, job and login with it."""
        # The kernel would remove the link too, but only some time after the namespace's end.
        execute("ip", "link", "delete", _LINK, expect=None)
        self._daemons.stdin.close()
        self._daemons.wait(timeout=60)

    def run(self, *command, cwd=None, **options):
        """As the user, on the login node. The options and the result are as for `execute`."""
        return execute(*self.command_prefix, *command, cwd=cwd or self.home, **options)

    def ssh(self, *arguments, **options):
        """From the laptop."""
        return execute("ssh", *arguments, env=self.laptop_env, **options)

    def admin(self, *command, **options):
        clean = ["env", "-i", f"PATH={_SYSTEM_PATH}"]
        return execute(*clean, *self._enter, "root", "/", *command, cwd="/", **options)

    def give(self, path):
        """Makes what a test has written in the home the user's."""
        execute("chown", "--recursive", "--no-dereference", "--from=0", f"{UID}:{UID}", path)

    @contextmanager
    def two_factor_login(self):
        """Holds open the multiplexed connection without which `cluster-two-factor` prompts."""
        master = [self._laptop / "bin/ssh", "-MN", "-oPubkeyAuthentication=yes", "cluster-two-factor"]
        with subprocess.Popen(master, stdin=subprocess.DEVNULL) as connection:
            try:
                eventually((self._laptop / "mux").exists)
                yield
            finally:
                connection.terminate()

    def _write_files(self, files):
        shutil.rmtree(self._scratch, ignore_errors=True)
        for folder in (self.home, self.logs, self._laptop / "bin"):
            folder.mkdir(parents=True)
        self._scratch.chmod(0o755)
        self._laptop.chmod(0o700)
        self.give(self.home)
        for name, text in files.items():
            (self._scratch / name).write_text(text)
        ssh_config = self._laptop / "config"
        template = (_HERE / "ssh_config").read_text()
        ssh_config.write_text(template.format(address=_LOGIN_ADDRESS, folder=self._laptop, user=USER))
        # OpenSSH finds its config by the account's home, not by $HOME.
        libraries = os.pathsep.join(map(str, tools.USR.glob("lib/*-linux-gnu")))
        ssh = ["env", f"LD_LIBRARY_PATH={libraries}", str(tools.USR / "bin/ssh"), "-F", str(ssh_config)]
        (self._laptop / "bin/ssh").write_text(f'#!/bin/sh\nexec {shlex.join(ssh)} "$@"\n')
        (self._laptop / "bin/ssh").chmod(0o755)

    def _start(self, system, own_settings):
        isolate = ["--mount", "--uts", "--ipc", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
        covered, kept = folders.arrange(self._scratch)
        settings = {
            "PATH": _SYSTEM_PATH,
            "ACCOUNT": USER,
            "ACCOUNT_ID": str(UID),
            "FABRIC_ADDRESS": FABRIC_ADDRESS,
            "COVERED": "\n".join(map(str, covered)),
            "KEPT": "\n".join(map(str, kept)),
        }
        with (self.logs / "start.log").open("w") as log:
            # The pipe also closes if pytest is killed, so nothing outlives it.
            return subprocess.Popen(
                ["unshare", *isolate, "sh", _HERE / "site.sh", tools.USR, self._scratch, system],
                env=settings | own_settings,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _started(self):
        assert self._daemons.poll() is None, f"The site stopped:\n{(self.logs / 'start.log').read_text()}"
        return (self.logs / "started").exists()

    def _link(self, pid):
        execute("ip", "link", "add", _LINK, "type", "veth", "peer", "name", "eth0", "netns", pid)
        for run, link, address in ((execute, _LINK, _LAPTOP_ADDRESS), (self.admin, "eth0", _LOGIN_ADDRESS)):
            run("ip", "address", "add", f"{address}/30", "dev", link)
            run("ip", "link", "set", link, "up")

    def _is_ready(self):
        return True
