"""Certificates that grow old, and secrets that must stay secret."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psutil

from daskup.client.outputs import plain
from daskup.infra import certificates
from tests.testbeds.faults.rig import SECRET


def replace_certificates(stack, files):
    with stack.edited_state() as state:
        (resource,) = (each for each in state["resources"] if each["type"].endswith(":Certificates"))
        stored = resource["outputs"]["files"]
        assert plain(stored).keys() == files.keys()
        stored["plaintext"] = json.dumps(files)


def certificates_are_renewed(rig):
    old = rig.stack.folder / "old.json"
    old.write_text(rig.saved.read_text())
    aging = certificates.issue(datetime.now(UTC) - timedelta(days=700))
    replace_certificates(rig.stack, aging)
    rig.up()
    authority = rig.stack.connection().credentials.authority
    assert not certificates.needs_renewal({"ca.crt": authority})
    assert json.loads(rig.daskup("smoke", "--json").stdout)["ok"]
    assert (
        "from before its certificates were renewed"
        in rig.stack.daskup("status", f"--outputs={old}", expect=1).stdout
    )


def no_secret_shows(rig):
    """A script prints one, and nobody reads it, so the targets keep that output."""
    job = rig.daskup(
        "run", "--detach", "--shared", rig.script("tell.py", "import os; print(os.environ['TOKEN'])")
    )
    assert job.stdout
    shown = rig.daskup("logs", "--lines=100000").stdout
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            shown += " ".join(process.cmdline())
    rig.daskup("stop")
    rig.stack.pulumi("refresh", "--yes", "--skip-preview")
    state = rig.stack.pulumi("stack", "export").stdout
    key = rig.stack.connection().credentials.key.splitlines()[1]
    for secret in (SECRET, key, "PRIVATE KEY", rig.stack.env["PULUMI_CONFIG_PASSPHRASE"], '"daskup/kept":'):
        assert secret not in rig.said + shown + state
    rig.up()
