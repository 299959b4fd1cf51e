import importlib
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec

import pytest

from daskup.node.import_hooks import when_imported


@pytest.fixture
def name(tmp_path, monkeypatch):
    module = f"hooked_{tmp_path.name}"
    (tmp_path / f"{module}.py").write_text("ANSWER = 42\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield module
    sys.modules.pop(module, None)


def test_callbacks_run_once_in_order_when_the_module_is_complete(name):
    seen = []
    when_imported(name, lambda: seen.append(sys.modules[name].ANSWER))
    when_imported(name, lambda: seen.append("second"))
    assert find_spec(name)
    assert (seen, name in sys.modules) == ([], False)
    module = importlib.import_module(name)
    assert type(module.__loader__) is type(module.__spec__.loader) is SourceFileLoader
    importlib.reload(module)
    assert seen == [42, "second"]


def test_a_loaded_module_calls_back_at_once(name):
    seen = []
    importlib.import_module(name)
    when_imported(name, lambda: seen.append(1))
    assert seen == [1]


def test_a_module_is_never_left_loaded_without_its_callback(name):
    answers = [1]
    when_imported(name, lambda: answers.pop() if len(answers) > 1 else answers.append(2) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        importlib.import_module(name)
    importlib.import_module(name)
    assert answers == [1]


def test_a_missing_module_is_still_missing():
    when_imported("no_such_module", pytest.fail)
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("no_such_module")
