"""The throw-away stack's config: a stack file's, with the changes that make it cheap and safe to discard."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import chdir, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from daskup.backends.registry import DEFAULT_TARGET, TARGETS, target_named
from daskup.backends.self_check import self_check_of
from daskup.cli.engine import Engine
from daskup.cli.stack_file import text_of
from daskup.errors import DaskupError, UsageError
from daskup.settings.section import fold
from daskup.settings.values import BadValueError, OneOf, parse_duration

# It ends a cluster whose check was killed.
LIFETIME_SECONDS = 3600
IDLE_TIMEOUT = "10m"
_SECRET_NAME = re.compile("secret|password|token|credentials", re.IGNORECASE)


class _Dumper(yaml.SafeDumper):
    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, yaml.ScalarNode):
            return yaml.ScalarNode(data.tag, data.value, style=data.style or None)
        return super().represent_data(data)


@dataclass
class Config:
    # By Pulumi's key. A file's own scalars stay YAML nodes, so that Pulumi reads them as they were written.
    values: dict[str, Any]
    # The keys that hold a secret. Their values are plain data.
    secret_keys: set[str] = field(default_factory=set)
    # Texts that no report or log may hold.
    secrets: set[str] = field(default_factory=set)

    @property
    def target(self) -> str:
        return checked_target(_text(self.get("target")) or DEFAULT_TARGET, "daskup:target")

    def get(self, path: str) -> Any:
        """`path` is like "aws.ami", in the daskup namespace."""
        value: Any = self.values
        for name in f"daskup:{path}".split("."):
            value = value.get(_spelling(value, name)) if isinstance(value, dict) else None
        return value

    def set(self, path: str, value: object) -> None:
        """None removes the setting."""
        *above, last = f"daskup:{path}".split(".")
        section = self.values
        for name in above:
            key = _spelling(section, name)
            if section.get(key) is None and value is not None:
                section[key] = {}
            if not isinstance(section := section.get(key), dict):  # type: ignore[assignment]
                return  # The preview names what is wrong with it.
        key = _spelling(section, last)
        section.pop(key, None)
        if not above:
            self.secret_keys.discard(key)
        if value is not None:
            section[key] = value

    def make_throwaway(self, workers: int | None) -> None:
        changes: dict[str, object] = {"workers": workers, "maxWorkers": None, "verify": True}
        changes["idleTimeout"] = IDLE_TIMEOUT
        with suppress(BadValueError):  # A shorter one may be all that the site allows.
            if parse_duration(_text(self.get("maxLifetime")) or "never") > LIFETIME_SECONDS:
                changes["maxLifetime"] = f"{LIFETIME_SECONDS}s"
        changes |= self_check_of(self.target).changes(lambda path: self.get(path) not in (None, []))
        for path, value in changes.items():
            self.set(path, value)

    def open_text(self) -> str:
        """The stack file, without the keys that hold a secret."""
        values = {key: value for key, value in self.values.items() if key not in self.secret_keys}
        return yaml.dump({"config": values}, Dumper=_Dumper, allow_unicode=True)

    def secret_values(self) -> dict[str, str]:
        values = {key: self.values[key] for key in sorted(self.secret_keys)}
        return {key: each if isinstance(each, str) else json.dumps(each) for key, each in values.items()}


def checked_target(name: str, source: str) -> str:
    try:
        return OneOf(*TARGETS)(name)
    except BadValueError as error:
        raise UsageError(f"{source}: {error.what}; {error.fix}.") from None


def read_config(file: Path) -> Config:
    content = _plain(yaml.compose(text_of(file), yaml.CSafeLoader)) or {}
    if content.get("environment"):
        raise UsageError(
            f"{file} takes settings from a Pulumi environment, which the throw-away stack cannot reach. "
            "Give a file that has them under `config:`."
        )
    if not isinstance(values := content.get("config"), dict):
        raise UsageError(f"{file} is no stack file: it has no `config:` with settings under it.")
    config = Config({key: _decoded(value) for key, value in values.items()})
    # The keys of a program's other resources, and their secrets, have no use here.
    wanted = ("", "daskup", target_named(config.target).pulumi_package)
    config.values = {
        key: each for key, each in config.values.items() if key.rpartition(":")[0].lower() in wanted
    }
    # Pulumi rewrites the file, which would turn a variable's 1.10 into 1.1.
    for _, value in leaves(config.get("env")):
        if isinstance(value, yaml.ScalarNode):
            value.tag, value.style = "tag:yaml.org,2002:str", '"'
    sealed = {key: paths for key, value in config.values.items() if (paths := list(_secure_paths(value)))}
    for key, text in _decrypt(file, list(sealed)).items():
        config.values[key] = opened = _decoded(text)
        config.secret_keys.add(key)
        for path in sealed[key]:
            config.secrets |= {_text(each) for _, each in leaves(_at(opened, path))}
    for path, value in leaves(config.values):
        if fold(path[0]) == "daskup:env" or _SECRET_NAME.search(path[-1]):
            config.secrets |= {text} if len(text := _text(value)) > 5 else set()
    return config


def leaves(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], object]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from leaves(each, (*path, key))
    elif isinstance(value, list):
        for each in value:
            yield from leaves(each, path)
    else:
        yield path, value


def files_named(config: Config, folder: Path) -> set[Path]:
    """The files in the folder that settings name by a relative path, such as a kubeconfig."""
    paths = (Path(text) for _, each in leaves(config.values) if (text := _text(each)) and "\0" not in text)
    near = (each for each in paths if not each.is_absolute() and ".." not in each.parts)
    return {each for each in near if os.path.isfile(folder / each)}  # noqa: PTH113 (It never raises.)


def _decrypt(file: Path, keys: list[str]) -> Mapping[str, str]:
    """Only the stack that the file belongs to can open its secrets."""
    if not keys:
        return {}
    file, name = file.absolute(), file.stem.removeprefix("Pulumi.")
    in_full = os.environ.get("PULUMI_STACK", "")
    try:
        with chdir(file.parent), tempfile.TemporaryDirectory() as scratch:
            engine = Engine(in_full if in_full.endswith(f"/{name}") else name, True, Path(scratch))
            options = [f"--stack={engine.stack.name}", f"--config-file={engine.stack_file.path}"]
            return {
                key: engine.stack.require("config", "get", key, *options).removesuffix("\n") for key in keys
            }
    except DaskupError as error:
        raise UsageError(
            f"Cannot open the secrets in {file.name} through its stack, {name}. {error}"
        ) from None


def _plain(node: yaml.Node | None) -> Any:
    if isinstance(node, yaml.MappingNode):
        yaml.constructor.SafeConstructor().flatten_mapping(node)
        return {key.value: _plain(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return list(map(_plain, node.value))
    return None if node is None or node.tag.endswith(":null") else node


def _decoded(value: object) -> Any:
    """A map may be given as JSON text."""
    with suppress(ValueError):
        if isinstance(decoded := json.loads(_text(value)), dict | list):
            return decoded
    return value


def _text(value: object) -> str:
    if isinstance(value, yaml.ScalarNode):
        return str(value.value)
    return str(value) if isinstance(value, str | int | float) else ""


def _secure_paths(value: object, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    if isinstance(value, dict) and list(value) == ["secure"]:
        yield path
    elif isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _secure_paths(each, (*path, key))


def _at(value: Any, path: tuple[Any, ...]) -> Any:
    return _at(value[path[0]], path[1:]) if path else value


def _spelling(section: Mapping[str, Any], name: str) -> str:
    return next((key for key in section if fold(key) == fold(name)), name)
