"""Reads the `daskup` namespace, and notices settings that were written outside it."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any, ClassVar

import pulumi
from pulumi.runtime.config import is_config_secret

from daskup.client.project import find_project, read_yaml
from daskup.errors import Problem, UsageError
from daskup.settings.model import Settings
from daskup.settings.parse import parse_settings
from daskup.settings.passthrough import env_text
from daskup.settings.section import config_path, fold
from daskup.settings.suggestions import nearest_setting

_NAMESPACE = "daskup"
_STACK_FILE_KEYS = ("config", "encryptionsalt", "encryptedkey", "secretsprovider", "environment")
# These are safe to apply to any cluster, since they conflict with nothing that a program may ask for.
_TIME_LIMITS = ("idletimeout", "maxlifetime", "starttimeout")


class StackConfig(dict[str, Any]):
    """Raw settings, with the mistakes in how they were written and which of them are secret."""

    # A program that has read the settings decides itself which cluster gets which of them.
    was_read: ClassVar[bool] = False

    def __init__(self) -> None:
        super().__init__()
        self.problems: list[Problem] = []
        self.secret_keys: set[str] = set()


def stack_config() -> StackConfig:
    """The stack's `daskup:` keys, for `DaskCluster`."""
    StackConfig.was_read = True
    config = StackConfig()
    for namespace, key, text in _entries():
        if namespace.lower() == _NAMESPACE:
            if key in config:
                config.problems.append(Problem(f"{_NAMESPACE}:{key}", "is given twice", "keep one of them"))
            config[key] = _decoded(text)
            if is_config_secret(f"{namespace}:{key}"):
                config.secret_keys.add(fold(key))
        else:
            config.problems += _stray_key(namespace, key)
    config.problems += _stack_file_problems(config)
    return config


def with_stack_limits(given: Mapping[str, Any]) -> dict[str, Any]:
    """The stack's time limits hold for every cluster that is given none of its own."""
    limits = {key: value for key, value in _stack_settings().items() if fold(key) in _TIME_LIMITS}
    # None stands for a setting that is not given.
    own = {
        key: value for key, value in given.items() if value is not None or fold(str(key)) not in _TIME_LIMITS
    }
    taken = {fold(str(key)) for key in own}
    return {key: value for key, value in limits.items() if fold(key) not in taken} | own


def unused_settings(used: Settings) -> list[str]:
    """Warn if the program never read the stack's settings, and uses different ones."""
    if StackConfig.was_read:
        return []
    written = _stack_settings()
    wanted = parse_settings(written)[0]
    same = {fold(name) for name in Settings.model_fields if getattr(wanted, name) == getattr(used, name)}
    if unused := [f"{_NAMESPACE}:{key}" for key in sorted(written) if fold(key) not in same]:
        return [
            f"This cluster does not follow the stack's {', '.join(unused)}, as its program gives the "
            "settings. Pass daskup.infra.stack_config() to DaskCluster, or remove them from the stack file."
        ]
    return []


def _entries() -> Iterator[tuple[str, str, str]]:
    # Pulumi's public Config cannot list keys, and a misspelt one has to be seen to be reported.
    # The engine sends UTF-8 whatever the locale is, so the variable is read as bytes.
    for full_key, text in json.loads(os.environb.get(b"PULUMI_CONFIG", b"{}")).items():
        namespace, _, key = full_key.partition(":")
        yield namespace, key, text


def _stack_settings() -> dict[str, object]:
    return {key: _decoded(text) for namespace, key, text in _entries() if namespace.lower() == _NAMESPACE}


def _decoded(text: str) -> object:
    """Pulumi sends a map or a list as JSON, and any other value as plain text."""
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict | list):
            return value
    return text


def _stray_key(namespace: str, key: str) -> Iterator[Problem]:
    # An unprefixed key lands in the project's namespace, beside keys that a program may have of its own.
    unprefixed = namespace == pulumi.get_project()
    if unprefixed and fold(key) == _NAMESPACE:
        fix = "write each key with its prefix, as `daskup:workers: 2`, directly under `config:`"
        yield Problem(f"{key}:", "is a nested map, which Pulumi does not read as a namespace", fix)
    elif (unprefixed or _resembles(namespace, _NAMESPACE)) and (near := nearest_setting(key, cutoff=0.9)):
        written = key if unprefixed else f"{namespace}:{key}"
        yield Problem(written, "is outside the daskup namespace", f"write {config_path(*near)}")


def _resembles(written: str, meant: str) -> bool:
    return SequenceMatcher(None, fold(written), meant).ratio() >= 0.8


def _in_any_case(values: dict[str, Any], name: str) -> object:
    return next((value for key, value in values.items() if fold(key) == name), None)


def _stack_file_problems(config: StackConfig) -> Iterator[Problem]:
    """Find settings in the file that Pulumi drops or changes before the program sees them."""
    project = find_project()
    if project is None or not (file := project.stack_file(pulumi.get_stack())).is_file():
        return
    try:
        written = read_yaml(file)
    except UsageError:
        return  # Pulumi has read its config, so this is not the file that it came from.
    for key in written:
        if key not in _STACK_FILE_KEYS and (key.startswith(_NAMESPACE) or nearest_setting(key, cutoff=0.9)):
            yield Problem(key, f"stands outside `config:` in {file.name}", "indent it under a `config:` line")
        elif key != "config" and _resembles(key, "config"):
            yield Problem(key, f"is not a key of {file.name}", "write `config:`")
    section = written.get("config")
    as_written = _in_any_case(section, "daskup:env") if isinstance(section, dict) else None
    if isinstance(as_written, dict) and isinstance(env := _in_any_case(config, "env"), dict):
        for name, text in as_written.items():
            value = env.get(name)
            was_parsed = isinstance(value, int | float) or str(value).endswith(" UTC")  # That is a date.
            if was_parsed and isinstance(text, str) and env_text(value) != text:
                yield Problem(f"daskup:env.{name}", "would be changed by YAML", "put the value in quotes")
