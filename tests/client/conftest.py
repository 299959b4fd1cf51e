from functools import partial

import pytest

from tests.testbeds import files


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files, by name, into the test's folder, which becomes the current one."""
    monkeypatch.chdir(tmp_path)
    return partial(files.write, tmp_path)
