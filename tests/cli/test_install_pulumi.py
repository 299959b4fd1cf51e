"""The installers are stand-ins here. scripts/test itself gets its CLI the real way."""

import sys

import pytest

from daskup.cli import install_pulumi
from daskup.errors import DaskupError

WRITES_A_CLI = (
    "import os, sys; os.makedirs(sys.argv[1] + '/bin'); os.symlink('/bin/sh', sys.argv[1] + '/bin/pulumi')"
)


@pytest.fixture
def tools(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DASKUP_HOME", str(tmp_path / "home"))
    for name in ("MAMBA_EXE", "CONDA_EXE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(install_pulumi, "_OFFICIAL_INSTALLER", "raise SystemExit('no route')")
    return tmp_path


def add_conda(tools):
    arguments = (
        "import sys; assert 'conda-forge' in sys.argv; sys.argv[1] = sys.argv[sys.argv.index('--prefix') + 1]"
    )
    (tools / "conda").write_text(f"#!{sys.executable}\n{arguments}\n{WRITES_A_CLI}")
    (tools / "conda").chmod(0o755)


def test_the_users_own_wins(tools):
    add_conda(tools)
    install_pulumi.ensure_pulumi()
    (tools / "pulumi").symlink_to("/bin/sh")
    assert install_pulumi.ensure_pulumi() == str(tools / "pulumi")


def test_pulumis_installer_comes_before_conda_forge(tools, monkeypatch, capsys):
    add_conda(tools)
    monkeypatch.setattr(install_pulumi, "_OFFICIAL_INSTALLER", WRITES_A_CLI)
    assert install_pulumi.ensure_pulumi() == str(tools / "home/pulumi/bin/pulumi")
    assert "conda-forge" not in capsys.readouterr().err


def test_conda_forge_is_the_fallback(tools, capsys):
    add_conda(tools)
    assert install_pulumi.ensure_pulumi() == str(tools / "home/pulumi/bin/pulumi")
    assert "That failed: no route" in capsys.readouterr().err


def test_with_no_source_it_says_what_to_do(tools):
    with pytest.raises(DaskupError, match="put it on PATH"):
        install_pulumi.ensure_pulumi()
