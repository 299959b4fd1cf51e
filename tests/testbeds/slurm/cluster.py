"""A real Slurm with pretend GPUs and an ordinary user, of which the tests' network reaches only sshd.

To hold one open: `unshare --net python -m tests.testbeds.slurm.cluster FOLDER`.
"""

import os
import shlex
import signal
import sys
from pathlib import Path

from tests.testbeds.commands import eventually, execute
from tests.testbeds.login.site import Site

_HERE = Path(__file__).parent
GPU_NODES = ("n1", "n2", "n3")
NODES = (*GPU_NODES, "c1")


class Slurm(Site):
    """The nodes and partitions are in slurm.conf, to which `config` adds.

    Each node has a host name and a loopback address. They share ports, processes and files.
    """

    def __init__(self, scratch_folder, **config):
        extra = "".join(f"{key}={value}\n" for key, value in config.items())
        conf = (_HERE / "slurm.conf").read_text() + extra
        super().__init__(scratch_folder, _HERE / "system.sh", {"slurm.conf": conf})

    def scontrol(self, *arguments, **options):
        return self.admin("scontrol", *arguments, **options)

    def submit(self, script, *options):
        return self.run("sbatch", "--parsable", *options, "--wrap", script).stdout.strip()

    def queue(self, states=None):
        """As {job id: state}. Ended jobs are there only if `states` names them, or is "all"."""
        chosen = [f"--states={states}"] if states else []
        listed = self.admin("squeue", "--noheader", "--format=%i %T", *chosen).stdout
        return dict(line.split() for line in listed.splitlines())

    def drain(self, *nodes):
        """New jobs stay pending. The default is every node."""
        self.scontrol("update", f"NodeName={','.join(nodes or NODES)}", "State=DRAIN", "Reason=test")

    def resume(self):
        drained = self.admin("sinfo", "--noheader", "--states=drain,down", "--format=%N").stdout.strip()
        if drained:
            self.scontrol("update", f"NodeName={drained}", "State=RESUME")

    def stop_controller(self):
        """Running jobs go on."""
        pid = self._controller()
        self.admin("sh", "-c", f"kill {pid}")
        eventually(lambda: self.admin("test", "-e", f"/proc/{pid}", expect=None).returncode)

    def start_controller(self):
        if not self._controller():
            self.admin("slurmctld")
            eventually(lambda: not self.admin("squeue", expect=None).returncode)

    def reset(self):
        """Leaves a running controller, an empty queue and idle nodes for the next test."""
        self.start_controller()
        if jobs := self.queue():
            self.admin("scancel", *jobs)
        self.resume()
        eventually(lambda: not self.queue() and self._is_ready())

    def _is_ready(self):
        return set(self.admin("sinfo", "--noheader", "--Node", "--format=%t").stdout.split()) == {"idle"}

    def _controller(self):
        return self.admin("cat", "/run/slurm/slurmctld.pid", expect=None).stdout.strip()


def hold_open(folder):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    execute("ip", "link", "set", "lo", "up")
    with Slurm(folder) as slurm:
        print(f"As the user: cd {slurm.home} && {shlex.join(slurm.command_prefix)} COMMAND")
        laptop = f"nsenter --target {os.getpid()} --net env PATH={shlex.quote(slurm.laptop_env['PATH'])}"
        print(f"On the laptop: {laptop} COMMAND", flush=True)
        signal.pause()


if __name__ == "__main__":
    hold_open(Path(sys.argv[1]))
