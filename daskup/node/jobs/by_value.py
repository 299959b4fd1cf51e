"""Lets the standing workers run a shared job's functions without importing its modules.

An import there would outlast the job, and give its code to the next. So the modules' functions and classes
count as the script's own, which Dask sends whole with each task.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import FunctionType, ModuleType


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        import cloudpickle

        super().exec_module(module)
        cloudpickle.register_pickle_by_value(module)
        for each in vars(module).values():
            if isinstance(each, FunctionType | type) and each.__module__ == module.__name__:
                each.__module__ = "__main__"


class _Finder:
    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = list(roots)
        self._packages: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        if path is not None and name.partition(".")[0] not in self._packages:
            return None
        found = PathFinder.find_spec(name, path or self._roots)
        if found and not found.origin and path is None:
            # A folder with no __init__.py counts only if no module of its name is installed.
            found = None if (anywhere := PathFinder.find_spec(name)) and anywhere.origin else found
        if found:
            self._packages.add(name)
            if found.origin and isinstance(found.loader, SourceFileLoader):
                found.loader = _Loader(name, found.origin)
                return found
        return None


def send_modules_by_value(roots: Sequence[str]) -> None:
    """Applies to the modules that are imported from these folders from now on."""
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(roots))
