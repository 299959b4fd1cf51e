"""A target is two folders and one entry in the registry."""

import ast
import json
import re
import sys

from daskup.backends.registry import TARGETS
from tests.testbeds.commands import ROOT, execute

WITH_ONE_MORE_TARGET = """
import json, sys
import daskup.backends.registry

daskup.backends.registry.TARGETS.append("abacus")
daskup.backends.__path__.append(f"{sys.argv[1]}/backends")
import daskup.infra
daskup.infra.__path__.append(f"{sys.argv[1]}/infra")

from daskup.cli import main
from daskup.infra.cluster import _provisioner
from daskup.record import Connection
from daskup.settings.parse import parse_settings

def problems(**raw):
    return [f"{each.path}: {each.what}; {each.fix}" for each in parse_settings(raw)[1].problems]

settings, findings = parse_settings({"target": "Abacus", "abacus": {"rods": "5"}})
record = Connection.model_construct(target="abacus", locator={"folder": sys.argv[2]})
print(json.dumps({
    "parsed": [settings.abacus.rods, settings.start_seconds, findings.problems],
    "mistakes": problems(target="abacus", workers=14, image="mine", abacus={"rod": 1}) + problems(abacus={}),
    "provisioner": _provisioner(settings, findings, None).describe(),
    "backend": type(daskup.backends.registry.backend_of(record)).__name__,
}))
main(["init", sys.argv[2], "--target", "abacus"])
"""
# These serve one target by nature, or hold names that Pulumi's state stores.
MAY_NAME_TARGETS = (
    "daskup/backends/registry.py",
    "daskup/client/cloudprovider.py",
    "infra/providers/__init__.py",
)
# Gateway and the hub exist only on Kubernetes, and a client must not upload AWS's credentials on any target.
ALLOWED_TEXT = re.compile(r"daskup\.backends\.kubernetes[. ](gateway_|hub_|in_use)|\.aws/credentials")


def test_a_new_target_needs_nothing_but_its_entry(tmp_path):
    folders = ROOT / "tests/testbeds/made_up_target"
    said = execute(sys.executable, "-c", WITH_ONE_MORE_TARGET, folders, tmp_path).stdout
    assert json.loads(said.splitlines()[0]) == {
        "parsed": [5, 420, []],
        "mistakes": [
            "daskup:abacus.rod: is not a setting; did you mean daskup:abacus.rods?",
            "daskup:image: does not apply to target abacus; remove it, or set daskup:target to aws or gke or "
            "kubernetes",
            "daskup:workers: is above the number of rods; lower it",
            "daskup:abacus: does not apply to target local; remove it, or set daskup:target to abacus",
        ],
        "provisioner": "An abacus of 5 rods.",
        "backend": "AbacusBackend",
    }
    assert "daskup:target: abacus" in (tmp_path / "Pulumi.dev.yaml").read_text()
    assert (tmp_path / "requirements.txt").read_text().endswith("[beads]\n")


def words_of_code(file):
    """Names, imports and strings. Comments and docstrings may use a target as an example."""
    nodes = list(ast.walk(ast.parse(file.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        match node:
            case ast.ImportFrom(module=module, names=names):
                yield from (f"{module} {each.name}" for each in names)
            case ast.Import(names=names):
                yield from (each.name for each in names)
            case ast.Name(id=text) | ast.Attribute(attr=text) | ast.Constant(value=str(text)):
                yield from [] if node in docstrings else [text]


def test_the_other_source_names_no_target():
    # "local" is also an ordinary word and "ssh" a program, so both count as packages, and the first alone.
    others = "|".join(name for name in TARGETS if name not in ("local", "ssh"))
    names_one = re.compile(
        rf"(?<![a-z])({others})(?![a-z])|^local$|(backends|infra)[. ](local|ssh)\b", re.IGNORECASE
    )
    files = [
        file.relative_to(ROOT)
        for folder in ("daskup", "infra", "smoke")
        for file in (ROOT / folder).rglob("*.py")
        if not any(parent.is_symlink() for parent in file.parents if ROOT in parent.parents)
    ]
    generic = [
        each for each in files if set(TARGETS).isdisjoint(each.parts) and str(each) not in MAY_NAME_TARGETS
    ]
    assert len(generic) > 100
    assert [
        f"{file}: {text}"
        for file in generic
        for text in words_of_code(ROOT / file)
        if names_one.search(ALLOWED_TEXT.sub("", text))
    ] == []
