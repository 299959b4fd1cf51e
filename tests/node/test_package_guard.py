"""The guard, with the real pip, on an environment laid out as conda's is: no CUDA version in a name."""

import subprocess
import sys
import venv

import packaging
import pip
import pytest

from daskup.node.packages import guard
from daskup.node.packages.build import BuildError, _refuse_copies
from daskup.node.packages.package_folder import site_of
from tests.testbeds.wheels import write_wheel


@pytest.mark.e2e
def test_rapids_is_neither_replaced_nor_installed_again(tmp_path):
    venv.create(image := tmp_path / "image", symlinks=True)
    for module in (pip, packaging):
        (site_of(image) / module.__name__).symlink_to(module.__path__[0])
    present = {"cudf-26.10.0": ["libcudf==26.10.*", "fsspec<3"], "fsspec-1": [], "numpy-2.4": []}
    for name, needs in (present | {"xgboost_cu12-3": []}).items():
        (info := site_of(image) / f"{name}.dist-info").mkdir()
        fields = zip(("Name", "Version"), name.split("-"), strict=True)
        lines = [*map(": ".join, fields), *(f"Requires-Dist: {each}" for each in needs)]
        (info / "METADATA").write_text("\n".join(["Metadata-Version: 2.1", *lines]))
        (info / "RECORD").write_text(f"{info.name}/METADATA,,\n{info.name}/RECORD,,\n")
    for name, version in (("cudf_cu12", "26.12.0"), ("fsspec", "2"), ("fsspec", "3"), ("numpy", "1")):
        write_wheel(tmp_path / "index", name, version)
    write_wheel(
        tmp_path / "index", "tool", "1", requires=["cudf-cu12", "libcudf-cu12", "fsspec>1", "xgboost"]
    )
    write_wheel(tmp_path / "index", "newer", "1", requires=["cudf-cu12>=26.12"])

    def install(name):
        (tmp_path / "r.txt").write_text(f"--no-index\n-f {tmp_path / 'index'}\n{name}")
        command = [image / "bin/python", guard.__file__, tmp_path / "r.txt"]
        return subprocess.run(command, capture_output=True, text=True)

    refused = install("newer")
    assert (refused.returncode, "newer 1 depends on cudf-cu12>=26.12" in refused.stdout) == (1, True), refused
    assert "The cluster has cudf 26.10.0" in refused.stdout
    assert install("tool").returncode == 0
    installed = {each.stem for each in site_of(image).glob("*.dist-info")}
    assert installed == {"cudf-26.10.0", "fsspec-2", "numpy-2.4", "tool-1", "xgboost_cu12-3"}


def test_a_fork_under_another_name_is_refused(tmp_path):
    wheel = write_wheel(tmp_path, "faster_frames", "1", files={"pandas/__init__.py": ""})
    subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, tmp_path / "site"], check=True)
    _refuse_copies(tmp_path / "site", {"numpy"})
    with pytest.raises(BuildError, match="faster_frames 1 would bring a second pandas"):
        _refuse_copies(tmp_path / "site", {"numpy", "pandas"})
