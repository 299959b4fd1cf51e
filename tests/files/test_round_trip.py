"""Random folders are sent, edited, sent again and fetched, and must equal a plain copy at every step."""

import os
import random
import shutil
from pathlib import Path

import pytest

from daskup.backends.file_store import DiskStore
from tests.testbeds.files import snapshot

NAMES = [
    "a",
    "b",
    "a.b",
    "it's",
    " x ",
    "é",
    "e\u0301",
    "日本",
    "-rf",
    "*",
    "[a]",
    "a\nb",
    "a\\b",
    "$(x)",
    "#",
    "!",
]
NAMES += [".hidden", "x" * 255, os.fsdecode(b"caf\xe9"), os.fsdecode(b"\xff\xfe")]


def edit(folder, rng):
    """Adds, changes, removes and replaces files, folders and links."""
    for _ in range(rng.randrange(4, 25)):
        known = snapshot(folder)
        parents = [".", *sorted(name for name, facts in known.items() if facts == "folder")]
        is_new = not known or rng.random() < 0.7
        path = folder / (
            f"{rng.choice(parents)}/{rng.choice(NAMES)}" if is_new else rng.choice(sorted(known))
        )
        action = rng.choice(["file", "file", "file", "folder", "folder", "link", "chmod", "remove"])
        if action == "chmod":
            if path.is_file() and not path.is_symlink():
                path.chmod(path.stat().st_mode ^ 0o100)
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        if action == "folder":
            path.mkdir()
        elif action == "link":
            target = rng.choice([".", "absent", *sorted(known)])
            path.symlink_to(os.path.relpath(folder / target, path.parent))
        elif action == "file":
            path.write_bytes(rng.randbytes(rng.choice([0, 0, 1, 1, 999, 1000, 1001, 2500])))
            path.chmod(rng.choice([0o644, 0o755]))
    # A link that led through a replaced folder could now lead anywhere.
    for name, facts in snapshot(folder).items():
        if isinstance(facts, Path) and not Path(os.path.realpath(folder / name)).is_relative_to(folder):
            (folder / name).unlink()


@pytest.mark.parametrize("seed", [*range(24), 219])
def test_a_folder_arrives_and_comes_back_as_a_plain_copy(here, head, tmp_path, monkeypatch, seed):
    monkeypatch.setattr("daskup.client.transfer.BATCH_BYTES", 1000)
    rng = random.Random(seed)
    (here / "tree").mkdir()
    for run in range(3):
        edit(here / "tree", rng)
        copy = shutil.copytree(here, tmp_path.resolve() / f"copy-{run}", symlinks=True)
        job = head.start(".")
        assert snapshot(job.folder.files) == snapshot(copy)
        for folder in (copy, job.folder.files.resolve()):
            edit(folder / "tree", random.Random(f"{seed} {run}"))
        job.end().fetch("tree", into="../back")
        assert snapshot("../back/tree") == snapshot(copy / "tree")


@pytest.mark.parametrize("seed", range(12))
def test_what_a_job_writes_comes_back_from_the_store_as_a_plain_copy(head, tmp_path, seed):
    job, rng = head.start(), random.Random(seed)
    (tree := job.folder.files.resolve() / "tree").mkdir()
    copier = head.copier(tmp_path / "store")
    for _ in range(3):
        edit(tree, rng)
        copier._try_round(is_full=True, is_last=False)
    job.end()
    assert copier.finish(30) is None
    job.fetch_from(DiskStore(tmp_path / "store"), "tree")
    assert snapshot("tree") == snapshot(tree)
