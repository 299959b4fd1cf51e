"""`daskup init`."""

import json
import re
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from string import Template

import click

from daskup.backends.registry import TARGETS, target_named
from daskup.cli import stack_schema
from daskup.cli.requirement import requirement_for_this_daskup
from daskup.errors import UsageError
from daskup.settings.values import BadValueError, OneOf

_TEMPLATES = Path(__file__).parent / "template"


def write_project(folder: Path, target: str) -> None:
    try:
        target = OneOf(*TARGETS)(target)
    except BadValueError as error:
        raise UsageError(f"--target: {error.what}; {error.fix}.") from None
    stack_file = resources.files(f"daskup.backends.{target}") / "stack.yaml"
    extra = target_named(target).extra

    folder = folder.expanduser()
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.resolve().name).strip("-.")[:100] or "cluster"
    requirement, vendored = requirement_for_this_daskup(f"[{extra}]" if extra else "")
    files = {
        "Pulumi.yaml": fill_template("project.yaml", name=json.dumps(name)),
        "Pulumi.dev.yaml": stack_schema.EDITOR_LINE.encode() + stack_file.read_bytes(),
        stack_schema.FILE: stack_schema.schema_text().encode(),
        "__main__.py": fill_template("main.py.txt"),
        "requirements.txt": fill_template("requirements.txt", requirement=requirement),
        **vendored,
    }
    if taken := [each for each in files if (folder / each).exists()]:
        raise UsageError(
            f"{folder} already has {', '.join(taken)}. Nothing was written; name another folder."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        share_this_environment(folder / ".venv")  # First, so that `init` can be run again if this fails.
        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        with (folder / ".gitignore").open("a") as ignored:
            ignored.write(("\n" if ignored.tell() else "") + "/.venv\n__pycache__/\n")
    except OSError as error:
        raise UsageError(f"Cannot write the project in {folder}: {error.strerror}.") from None
    click.echo(
        f"Wrote the project {name}. Its settings are in Pulumi.dev.yaml. Next:\n"
        f"  cd {shlex.quote(str(folder))}\n  daskup up\n  daskup smoke\n  daskup down"
    )


def fill_template(template: str, **values: str) -> bytes:
    return Template((_TEMPLATES / template).read_text()).substitute(values).encode()


def share_this_environment(place: Path) -> None:
    """Let the project use this environment, so that it runs at once and offline. Pulumi requires pip."""
    if place.exists() or place.is_symlink():
        click.echo(f"Kept {place}. Install requirements.txt there.", err=True)
    elif find_spec("pip") and Path(sys.prefix, "pyvenv.cfg").exists():
        place.symlink_to(sys.prefix)
    else:
        _create_environment(place)
        packages = sysconfig.get_path("purelib", "venv", vars={"base": str(place)})
        sites, prefixes = site.getsitepackages(), list(dict.fromkeys(site.PREFIXES))
        if site.ENABLE_USER_SITE:
            sites, prefixes = [*sites, site.getusersitepackages()], [*prefixes, site.getuserbase()]
        lines = [f"import site; site.addsitedir({path!a})\n" for path in sites]
        # cuDF looks for CUDA's libraries under site.getsitepackages(), which ignores sys.path.
        lines.append(f"import site; site.PREFIXES += {prefixes!a}\n")
        Path(packages, "daskup-environment.pth").write_text("".join(lines))


def _create_environment(place: Path) -> None:
    done = subprocess.run([sys.executable, "-m", "venv", place.absolute()], capture_output=True, text=True)
    if done.returncode:
        shutil.rmtree(place, ignore_errors=True)
        said = " ".join((done.stderr or done.stdout).split())[:300]
        raise UsageError(
            f"Pulumi needs an environment with pip, and this Python cannot make one: {said}\n"
            "Add pip to the virtual environment that daskup runs in (`uv pip install pip`), or on Debian and "
            "Ubuntu install python3-venv. Then run `daskup init` again; no file was written."
        )
