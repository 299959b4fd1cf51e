"""Keeps pip from replacing RAPIDS or Dask, or installing a second copy. This file also runs on its own.

usage: guard.py REQUIREMENTS_FILE
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

INDEX_VARIABLE = "DASKUP_PACKAGE_INDEX"
_RAPIDS = (
    "(py)?(lib)?(cudf|cugraph|cuml|cuvs|kvikio|raft|rapidsmpf|rmm|ucxx?)(-polars|-dask)?"
    "|dask-cud[af]|distributed-ucxx|cupy"
)
# These stay at their versions too. What they depend on may change within their bounds.
_FIXED = (
    "dask|distributed|cloudpickle|msgpack|tornado|numpy|pandas|pyarrow|polars.*|numba.*|cuda-.*|nvidia-.*"
)
# The cluster reads buckets with these.
_READERS = ("s3fs", "gcsfs")


def library_of(name: str) -> str:
    """A wheel's name ends in its CUDA version, and that of a conda package does not."""
    return re.sub(r"-(cu\d+|cuda\d+x)$", "", re.sub(r"[-_.]+", "-", name).lower())


class Guard:
    def __init__(self, folder: Path) -> None:
        """Writes the files that pip needs into the folder."""
        found = [each for each in metadata.distributions() if each.metadata["Name"]]
        self._installed = {library_of(each.name): each for each in reversed(found)}
        self.fixed = {name for name in self._installed if re.fullmatch(f"{_RAPIDS}|{_FIXED}", name)}
        self._folder = folder
        self._pins = {f"{each.name}=={each.version}" for each in map(self._installed.__getitem__, self.fixed)}
        self._pins.update(self._write_aliases())
        # The plain name is built for another CUDA than xgboost-cu12, which it would hide.
        if (boosting := self._installed.get("xgboost")) and boosting.name != "xgboost":
            self._write_alias("xgboost", boosting.version)
        self._bounds = dict(self._find_bounds())
        (folder / "guard.txt").write_text("\n".join(sorted({*self._pins, *self._bounds})))

    def pip(self, python: str, *arguments: str) -> tuple[int, str]:
        """Returns pip's exit status, and its output with both sides of a conflict named."""
        env = {**os.environ, "PIP_NO_INPUT": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(self._folder), env.get("PYTHONPATH")]))
        if index := env.pop(INDEX_VARIABLE, None):
            env["PIP_INDEX_URL"] = index
        command = [python, "-P", "-m", "pip", *arguments, "--constraint", str(self._folder / "guard.txt")]
        done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = done.stdout.decode(errors="replace")
        return done.returncode, re.sub(r"The user requested \(constraint\) ([\w.-]+).*", self._why, output)

    def _why(self, line: re.Match[str]) -> str:
        if not (present := self._installed.get(library := library_of(line[1]))):
            return line[0]
        if library in self.fixed:
            return f"The cluster has {present.name} {present.version}, which RAPIDS and Dask are built on"
        reasons = [
            f"The cluster's {owner} depends on {bound}"
            for bound, (name, owner) in self._bounds.items()
            if name == library
        ]
        return "\n    ".join(reasons) or line[0]

    def _write_aliases(self) -> Iterator[str]:
        """Each of RAPIDS' names then counts as installed, and as needing nothing."""
        for library in filter(re.compile(_RAPIDS).fullmatch, self.fixed):
            version = self._installed[library].version
            # Conda has the C++ part, such as libcudf, but tells pip nothing of it.
            for base in {library} | ({f"lib{library}"} - self._installed.keys()):
                for name in (base + each for each in ("", "-cu12", "-cu13", "-cuda12x", "-cuda13x")):
                    self._write_alias(name, version)
                    self._installed.setdefault(base, self._installed[library])
                    yield f"{name}=={version}"

    def _write_alias(self, name: str, version: str) -> None:
        info = self._folder / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")

    def _find_bounds(self) -> Iterator[tuple[str, tuple[str, str]]]:
        """Yields each bound that holds now, with the library that it is on and the one that sets it."""
        waiting = [*sorted(self.fixed), *(each for each in _READERS if each in self._installed)]
        for owner in waiting:
            from packaging.requirements import Requirement  # Dask brings it.

            for text in self._installed[owner].requires or ():
                need = Requirement(text)
                present = self._installed.get(library := library_of(need.name))
                if present and (not need.marker or need.marker.evaluate({"extra": ""})):
                    waiting += [library] if library not in waiting else []
                    if need.specifier and need.specifier.contains(present.version, prereleases=True):
                        yield f"{need.name}{need.specifier}", (library, owner)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        status, said = Guard(Path(scratch)).pip(
            sys.executable, "install", "--no-cache-dir", "-r", sys.argv[1]
        )
    print(said)
    sys.exit(status)
