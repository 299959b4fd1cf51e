"""Follows docs/tutorial.md block by block, in an empty home."""

import re
from contextlib import ExitStack, closing

import pytest

from tests.testbeds.commands import ROOT
from tests.testbeds.notebooks import Kernel

BLOCK = re.compile(r"(?:Save this as `(\S+)`.*\n\n)?```(\w+)\n((?s:.*?))```")


@pytest.mark.long
def test_its_commands_print_what_it_shows(empty_project):
    user, printed, kernel = empty_project.without_backend(), "", None
    place = user.folder
    with ExitStack() as running:
        for file, language, code in BLOCK.findall((ROOT / "docs/tutorial.md").read_text()):
            if file:
                (place / file).parent.mkdir(exist_ok=True)
                (place / file).write_text(code)
            elif language == "sh":
                printed = user.execute("sh", "-ec", code, cwd=place).stdout
                place = user.folder / "my-cluster"
            elif language == "python":
                kernel = kernel or running.enter_context(closing(Kernel(place, user.env)))
                shown = kernel.run(code)
                assert "error" not in shown
                printed = shown.get("stdout", "")
            elif language == "text":
                assert code in printed
    assert kernel
    assert not user.node_folders()
