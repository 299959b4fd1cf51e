"""Assembles a stand-in for the RAPIDS image from busybox, this Python and the pinned Dask."""

import hashlib
import json
import re
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

from tests.testbeds.commands import ROOT, execute

TAG = "localhost/dask:test"
UID = 1001
_HOME = "home/rapids"
_PACKAGES = ("dask[dataframe]", "distributed")


def assemble(archive, busybox):
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        root = Path(scratch, "root")
        _add_base(root, busybox)
        _add_python(root)
        _add_shared_libraries(root)
        _pack(root, archive)


def _add_base(root, busybox):
    for folder in ("bin", "etc", "root", "tmp", "usr/bin", "usr/lib", "usr/local/bin", _HOME):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    shutil.chown(root / _HOME, UID, UID)
    shutil.copy(busybox, root / "bin/busybox")
    for tool in set(execute(busybox, "--list").stdout.split()) - {"busybox"}:
        (root / "bin" / tool).symlink_to("busybox")
    (root / "usr/bin/env").symlink_to("/bin/busybox")
    (root / "etc/passwd").write_text(f"root:x:0:0::/root:/bin/sh\nrapids:x:{UID}:{UID}::/{_HOME}:/bin/sh\n")
    (root / "etc/group").write_text(f"root:x:0:\nrapids:x:{UID}:\n")


def _add_python(root):
    shutil.copy(sys.executable, root / "usr/local/bin/python")
    (root / "usr/local/bin/python3").symlink_to("python")
    stdlib = Path(sysconfig.get_path("stdlib"))
    library = root / "usr/local/lib" / stdlib.name
    unused = ("*.opt-?.pyc", "*-packages", "config-3*", "idlelib", "sitecustomize.py", "test", "*tkinter*")
    shutil.copytree(stdlib, library, ignore=shutil.ignore_patterns(*unused))
    packages = library / "site-packages"
    # Debian's Python looks under the other name.
    (library / "dist-packages").symlink_to(packages.name)
    options = ["--no-compile", "--target", packages, "--constraint", ROOT / "constraints.txt"]
    execute(sys.executable, "-m", "pip", "install", *options, *_PACKAGES)
    for folder in (packages / "bin", packages / "pyarrow/include", *packages.rglob("tests")):
        shutil.rmtree(folder, ignore_errors=True)
    # The image's user cannot write bytecode, so every container would compile it anew.
    execute(sys.executable, "-m", "compileall", "-q", "-j0", "-s", root, "-p", "/", packages)


def _add_shared_libraries(root):
    # ldd fails on a library that only its own package can load, and still lists the rest.
    needed = execute("ldd", sys.executable, *root.rglob("*.so"), expect=None).stdout
    for name, path in set(re.findall(r"^\t(?:(\S+) => )?(/.+) \(0x", needed, re.MULTILINE)):
        if not Path(path).is_relative_to(root):
            # Only the loader, which has no name here, must keep its place.
            target = root / "usr/lib" / name if name else root / path.lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)


def _pack(root, archive):
    """One layer, in the format of `docker save`."""
    scratch = root.parent
    execute("tar", "-C", root, "--numeric-owner", "--mode=a+rX", "-cf", scratch / "layer.tar", ".")
    with (scratch / "layer.tar").open("rb") as layer:
        digest = hashlib.file_digest(layer, "sha256").hexdigest()
    config = {
        "architecture": execute("dpkg", "--print-architecture").stdout.strip(),
        "os": "linux",
        "config": {
            "User": "rapids",
            "WorkingDir": f"/{_HOME}",
            "Env": ["PATH=/usr/local/bin:/usr/bin:/bin", f"HOME=/{_HOME}", "LANG=C.UTF-8"],
            "Cmd": ["python"],
        },
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        "history": [{"created_by": __name__}],
    }
    manifest = [{"Config": "config.json", "RepoTags": [TAG], "Layers": ["layer.tar"]}]
    (scratch / "config.json").write_text(json.dumps(config))
    (scratch / "manifest.json").write_text(json.dumps(manifest))
    execute("tar", "-C", scratch, "-cf", archive, "manifest.json", "config.json", "layer.tar")
