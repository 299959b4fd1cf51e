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
_PACKAGES = ("bokeh", "dask[dataframe]", "distributed", "ipython", "pip")
_STDLIB = Path(sysconfig.get_path("stdlib"))
_ENTRYPOINT = f"""#!/bin/sh
echo "{BANNER}" >&2
export THROUGH_ENTRYPOINT=1
exec "$@"
"""


def assemble(archive, busybox):
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        root = Path(scratch, "root")
        add_base(root, busybox, {"rapids": (UID, _HOME)})
        add_python(root)
        add_packages(root, _PACKAGES)
        add_shared_libraries(root, sys.executable)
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
        pack(archive, [([TAG, OTHER_TAG], [root], settings)])


def extend(archive, changed, tag, variables=(), packages=None):
    """Writes a copy of the archive, whose image has that tag, more variables and a folder's packages."""
    with tempfile.TemporaryDirectory(dir=changed.parent) as name:
        scratch = Path(name)
        execute("tar", "-C", scratch, "-xf", archive)
        config, (manifest,) = (
            json.loads((scratch / each).read_text()) for each in ("0.json", "manifest.json")
        )
        config["config"]["Env"] += map("=".join, dict(variables).items())
        if packages:
            shutil.copytree(packages, scratch / "root/opt/packages")
            digest = _pack_layer(scratch / "root", scratch)
            shutil.rmtree(scratch / "root")
            config["config"]["Env"].append("PYTHONPATH=/opt/packages")
            config["rootfs"]["diff_ids"].append(f"sha256:{digest}")
            config["history"].append({"created_by": __name__})
            manifest["Layers"].append(f"{digest}.tar")
        (scratch / "0.json").write_text(json.dumps(config))
        (scratch / "manifest.json").write_text(json.dumps([manifest | {"RepoTags": [tag]}]))
        execute("tar", "-C", scratch, "-cf", changed, *(file.name for file in scratch.iterdir()))
    return changed


def assemble_pause(archive, busybox, tag):
    """The idle container that holds a pod's namespaces."""
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        root = Path(scratch, "root")
        add_base(root, busybox, {})
        pack(archive, [([tag], [root], {"Cmd": ["/bin/sleep", "2147483647"]})])


def add_base(root, busybox, users):
    """`users` maps each name to a user id and a home folder."""
    for folder in ("bin", "etc", "root", "tmp", "usr/bin", "usr/lib", "usr/local/bin"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    shutil.copy(busybox, root / "bin/busybox")
    for tool in set(execute(busybox, "--list").stdout.split()) - {"busybox"}:
        (root / "bin" / tool).symlink_to("busybox")
    (root / "usr/bin/env").symlink_to("/bin/busybox")
    passwd, group = "root:x:0:0::/root:/bin/sh\n", "root:x:0:\n"
    for name, (uid, home) in users.items():
        (root / home).mkdir(parents=True)
        shutil.chown(root / home, uid, uid)
        passwd += f"{name}:x:{uid}:{uid}::/{home}:/bin/sh\n"
        group += f"{name}:x:{uid}:\n"
    (root / "etc/passwd").write_text(passwd)
    (root / "etc/group").write_text(group)


def add_python(root):
    (root / "usr/local/bin").mkdir(parents=True, exist_ok=True)
    shutil.copy(sys.executable, root / "usr/local/bin/python")
    (root / "usr/local/bin/python3").symlink_to("python")
    library = root / "usr/local/lib" / _STDLIB.name
    unused = ("*.opt-?.pyc", "*-packages", "config-3*", "idlelib", "sitecustomize.py", "test", "*tkinter*")
    shutil.copytree(_STDLIB, library, ignore=shutil.ignore_patterns("EXTERNALLY-MANAGED", *unused))
    # Debian's Python looks under the other name.
    (library / "dist-packages").symlink_to("site-packages")


def add_packages(root, requirements, constraints=ROOT / "constraints.txt"):
    prefix = root / "usr/local"
    packages = prefix / "lib" / _STDLIB.name / "site-packages"
    options = ["--no-compile", "--target", packages, "--constraint", constraints]
    execute(sys.executable, "-m", "pip", "install", *options, *requirements)
    # --target leaves commands and data among the packages, and the commands name this machine's Python.
    (prefix / "bin").mkdir(exist_ok=True)
    for command in packages.glob("bin/*"):
        if command.is_file():
            command.write_bytes(b"#!/usr/local/bin/python\n" + command.read_bytes().partition(b"\n")[2])
            command.rename(prefix / "bin" / command.name)
    if (packages / "share").exists():
        (packages / "share").rename(prefix / "share")
    for folder in (packages / "bin", packages / "pyarrow/include", *packages.rglob("tests")):
        shutil.rmtree(folder, ignore_errors=True)
    # Otherwise every container would compile the bytecode anew.
    execute(sys.executable, "-m", "compileall", "-q", "-j0", "-s", root, "-p", "/", packages)


def add_shared_libraries(root, program):
    """Those that the program and the libraries under `root` need."""
    # ldd fails on a library that only its own package can load, and still lists the rest.
    needed = execute("ldd", program, *root.rglob("*.so"), expect=None).stdout
    for name, path in set(re.findall(r"^\t(?:(\S+) => )?(/.+) \(0x", needed, re.MULTILINE)):
        if not Path(path).is_relative_to(root):
            # Only the loader, which has no name here, must keep its place.
            target = root / "usr/lib" / name if name else root / path.lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)


def pack(archive, images):
    """In the format of `docker save`. An image is its tags, its layers' folders and its settings."""
    architecture = execute("dpkg", "--print-architecture").stdout.strip()
    with tempfile.TemporaryDirectory(dir=archive.parent) as name:
        scratch, digests, manifest = Path(name), {}, []
        for number, (tags, layers, settings) in enumerate(images):
            digests |= {layer: _pack_layer(layer, scratch) for layer in layers if layer not in digests}
            config = {
                "architecture": architecture,
                "os": "linux",
                "config": settings,
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digests[layer]}" for layer in layers]},
                "history": [{"created_by": __name__} for _ in layers],
            }
            (scratch / f"{number}.json").write_text(json.dumps(config))
            files = [f"{digests[layer]}.tar" for layer in layers]
            manifest.append({"Config": f"{number}.json", "RepoTags": tags, "Layers": files})
        (scratch / "manifest.json").write_text(json.dumps(manifest))
        execute("tar", "-C", scratch, "-cf", archive, *(file.name for file in scratch.iterdir()))
    archive.chmod(0o644)


def _pack_layer(root, folder):
    layer = folder / "layer.tar"
    execute("tar", "-C", root, "--numeric-owner", "--mode=a+rX", "-cf", layer, ".")
    with layer.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    layer.rename(folder / f"{digest}.tar")
    return digest
