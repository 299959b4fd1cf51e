"""`awaited` uses a private function of Pulumi's SDK, so it runs here on both ends of the allowed range."""

import sys

import pytest

from tests.testbeds import downloads
from tests.testbeds.commands import execute

PROGRAM = """
import asyncio, pulumi
from daskup.infra.awaited import AwaitedValues, unknown
from daskup.settings.values import UNKNOWN

class Mocks(pulumi.runtime.Mocks):
    def new_resource(self, args):
        return "subnet-1", {}

    def call(self, args):
        return {}

async def program():  # The engine also runs a program inside a running event loop.
    pulumi.runtime.set_mocks(Mocks())
    subnet, awaited = pulumi.CustomResource("test:index:Subnet", "subnet"), AwaitedValues()
    assert awaited.resolve({"aws": {"ids": [subnet.id, 2]}}) == {"aws": {"ids": ["subnet-1", 2]}}
    assert (awaited.sources, awaited.has_secrets) == ([subnet], False)
    assert awaited.resolve([pulumi.Output.secret("key"), unknown()]) == ["key", UNKNOWN]
    assert awaited.has_secrets

asyncio.run(program())
print(pulumi.__file__)
"""


@pytest.mark.parametrize("sdk", [None, downloads.OLDEST_PULUMI], ids=["pinned", "oldest"])
def test_outputs_become_plain_values(sdk):
    if sdk:
        downloads.require(sdk)
    used = execute(sys.executable, "-c", PROGRAM, env={"PYTHONPATH": sdk}).stdout
    assert used.startswith(str(sdk or sys.prefix))
