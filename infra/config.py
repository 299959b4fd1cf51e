"""Reads the `daskup` namespace, and notices settings that were written outside it."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

import pulumi
from pulumi.runtime.config import get_config_env, is_config_secret

from daskup.client.project import find_project, read_yaml
from daskup.errors import Problem, UsageError
from daskup.settings.passthrough import env_text
from daskup.settings.section import config_path, fold
from daskup.settings.suggestions import nearest_setting

_NAMESPACE = "daskup"
_STACK_FILE_KEYS = ("config", "encryptionsalt", "encryptedkey", "secretsprovider", "environment")


class StackConfig(dict[str, Any]):
    """Raw settings, with what only Pulumi knows about them."""

    def __init__(self) -> None:
        super().__init__()
        self.problems: list[Problem] = []
        self.secret_keys: set[str] = set()


def stack_config() -> StackConfig:
    """The stack's `daskup:` keys, for `DaskCluster`."""
    config = StackConfig()
    # Pulumi's public Config cannot list keys, and a misspelt one has to be seen to be reported.
    for full_key, text in get_config_env().items():
        namespace, _, key = full_key.partition(":")
        if namespace.lower() == _NAMESPACE:
            if key in config:
                config.problems.append(Problem(f"{_NAMESPACE}:{key}", "is given twice", "keep one of them"))
            config[key] = _decoded(text)
            if is_config_secret(full_key):
                config.secret_keys.add(fold(key))
        else:
            config.problems += _stray_key(namespace, key)
    config.problems += _stack_file_problems(config)
    return config


def _decoded(text: str) -> object:
    text = os.fsencode(text).decode()  # Pulumi sends UTF-8, which Python has read in the locale's encoding.
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            return json.loads(text)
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
    """What Pulumi drops or changes before the program sees it."""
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
            was_parsed = isinstance(value, int | float) or str(value).endswith(" UTC")  # Such is a date.
            if was_parsed and isinstance(text, str) and env_text(value) != text:
                yield Problem(f"daskup:env.{name}", "would be changed by YAML", "put the value in quotes")
