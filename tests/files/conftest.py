import pytest

from tests.testbeds.files import Head


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """The user's project, which is the current folder."""
    (folder := tmp_path.resolve() / "project").mkdir()
    (folder / "job.py").touch()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def head(tmp_path):
    return Head(tmp_path / "spool")
