"""Ways to do harm: to the tests' own network, disks and processes."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil

from daskup.node.processes import NODE_VARIABLE
from tests.testbeds import downloads
from tests.testbeds.commands import DASKUP, environment, execute

MOUNT_SMALL_DISK = ("mount", "--no-mtab", "-t", "tmpfs", "-o", "size=3g,mode=755", "tmpfs")


@contextmanager
def small_disk(folder):
    folder.mkdir(exist_ok=True)
    if execute(*MOUNT_SMALL_DISK, folder, expect=None).returncode:
        downloads.unavailable("this test needs the right to mount a tmpfs")
    try:
        yield folder
    finally:
        execute("umount", "--no-mtab", "--lazy", folder)


def ports_of(process):
    """Of its TCP sockets, in whichever network it is."""
    inodes = set()
    for name in os.listdir(f"/proc/{process.pid}/fd"):  # noqa: PTH208
        with suppress(OSError):
            inodes.add(os.readlink(f"/proc/{process.pid}/fd/{name}"))  # noqa: PTH115
    rows = [line.split() for line in execute("cat", f"/proc/{process.pid}/net/tcp").stdout.splitlines()[1:]]
    return {int(row[1].partition(":")[2], 16) for row in rows if f"socket:[{row[9]}]" in inodes}


@contextmanager
def ports_cut(process, ports):
    """In that process's network, what goes to or comes from the ports is dropped in silence."""
    network = os.open(f"/proc/{process.pid}/ns/net", os.O_RDONLY)

    def rules(*lines):
        enter = ["nsenter", f"--net=/proc/{os.getpid()}/fd/{network}"]
        subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(lines) + "\n", text=True, check=True)

    drops = [f"pref 1 ipproto tcp {end} {port} blackhole" for port in ports for end in ("sport", "dport")]
    # Local addresses are looked up first, unless their rule is moved.
    rules("rule add pref 2 lookup local", "rule del pref 0", *(f"rule add {each}" for each in drops))
    try:
        yield
    finally:
        rules(*(f"rule del {each}" for each in drops), "rule add pref 0 lookup local", "rule del pref 2")
        os.close(network)


def kill(*processes):
    """All at once, so that none gets to react."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)


def interrupt(stack, command, trigger, how):
    """Runs `daskup COMMAND` until a line holds the trigger. `how` is "kill", "Ctrl-C" or "Ctrl-C twice"."""
    with subprocess.Popen(
        [*DASKUP, command, "--yes"],
        cwd=stack.folder,
        env=environment(stack.env),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        said = read_until(process.stdout, trigger)
        if how == "kill":
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            kill(*filter(_is_pulumis, family))
            return said
        os.killpg(process.pid, signal.SIGINT)
        if how == "Ctrl-C twice":
            time.sleep(0.1)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
        return said + process.stdout.read()


def read_until(stream, words):
    said = ""
    while words not in (line := stream.readline()):
        assert line, f"{words!r} never came:\n{said}"
        said += line
    return said + line


def _is_pulumis(process):
    with suppress(psutil.Error):
        return NODE_VARIABLE not in process.environ()
    return False
