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
OTHER_TAG = "localhost/dask:other"
BANNER = "This image stands in for RAPIDS."
UID = 1001
_HOME = "home/rapids"
_PACKAGES = ("dask[dataframe]", "distributed", "ipython", "pip")
_ENTRYPOINT = f"""#!/bin/sh
echo "{BANNER}" >&2
export THROUGH_ENTRYPOINT=1
exec "$@"
"""


def assemble(archive, busybox):
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        root = Path(scratch, "root")
        _add_base(root, busybox)
        _add_python(root)
        _add_shared_libraries(root)
        # As in the RAPIDS image, Python belongs to the user, who can therefore install packages.
        execute("chown", "-hR", f"{UID}:{UID}", root / "usr/local")
        entrypoint = root / _HOME / "entrypoint.sh"
        entrypoint.write_text(_ENTRYPOINT)
        entrypoint.chmod(0o755)
        settings = {
            "User": "rapids",
            "WorkingDir": f"/{_HOME}",
            "Env": ["PATH=/usr/local/bin:/usr/bin:/bin", f"HOME=/{_HOME}", "LANG=C.UTF-8"],
            "Entrypoint": [f"/{entrypoint.relative_to(root)}"],
            "Cmd": ["python"],
        }
        _pack(root, archive, [TAG, OTHER_TAG], settings)


def assemble_pause(archive, busybox, tag):
    """The idle container that holds a pod's namespaces."""
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        root = Path(scratch, "root")
        _add_base(root, busybox)
        _pack(root, archive, [tag], {"Cmd": ["/bin/sleep", "2147483647"]})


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
    shutil.copytree(stdlib, library, ignore=shutil.ignore_patterns("EXTERNALLY-MANAGED", *unused))
    packages = library / "site-packages"
    # Debian's Python looks under the other name.
    (library / "dist-packages").symlink_to(packages.name)
    options = ["--no-compile", "--target", packages, "--constraint", ROOT / "constraints.txt"]
    execute(sys.executable, "-m", "pip", "install", *options, *_PACKAGES)
    for folder in (packages / "bin", packages / "pyarrow/include", *packages.rglob("tests")):
        shutil.rmtree(folder, ignore_errors=True)
    # Otherwise every container would compile the bytecode anew.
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


def _pack(root, archive, tags, settings):
    """One layer, in the format of `docker save`."""
    scratch = root.parent
    execute("tar", "-C", root, "--numeric-owner", "--mode=a+rX", "-cf", scratch / "layer.tar", ".")
    with (scratch / "layer.tar").open("rb") as layer:
        digest = hashlib.file_digest(layer, "sha256").hexdigest()
    config = {
        "architecture": execute("dpkg", "--print-architecture").stdout.strip(),
        "os": "linux",
        "config": settings,
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        "history": [{"created_by": __name__}],
    }
    manifest = [{"Config": "config.json", "RepoTags": tags, "Layers": ["layer.tar"]}]
    (scratch / "config.json").write_text(json.dumps(config))
    (scratch / "manifest.json").write_text(json.dumps(manifest))
    execute("tar", "-C", scratch, "-cf", archive, "manifest.json", "config.json", "layer.tar")
    archive.chmod(0o644)
