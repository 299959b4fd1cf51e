"""Gives Pulumi a copy of the stack file, because it would add a salt to the real one that locks others out.

Edits are made in the text, at the places that the YAML parser reports, so comments and spelling survive.
"""

import json
from pathlib import Path
from typing import Any

import yaml
from yaml.reader import Reader

from daskup.client.project import read_yaml
from daskup.errors import DaskupError
from daskup.settings.section import fold

_SALT = "encryptionsalt"


class StackFileCopy:
    def __init__(self, original: Path, state: dict[str, Any], scratch: Path) -> None:
        self._original = original
        self._text = text_of(original)
        self.path = scratch / original.name
        self.path.write_bytes(with_salt_of(state, original))
        self._settings = self._read_settings()

    def quote_variables(self) -> None:
        """Pulumi writes back what it has parsed, which would silently turn a variable's 1.10 into 1.1."""
        text = text_of(self.path)
        variables = _child(_child(_tree(text), "config"), "daskup:env")
        for value in sorted({value for _, value in _pairs(variables)}, key=lambda n: -n.start_mark.index):
            start, end = value.start_mark.index, value.end_mark.index
            if text[start:end] == value.value and not value.tag.endswith(":null"):
                text = text[:start] + json.dumps(value.value, ensure_ascii=False) + text[end:]
        self.path.write_bytes(text.encode())

    def save_changes(self) -> None:
        """Write Pulumi's changes to the real file. It gets the copy's salt only along with a secret."""
        if self._read_settings() == self._settings:
            return
        if text_of(self._original) != self._text:
            raise DaskupError(
                f"{self._original.name} was edited while Pulumi ran, so Pulumi's change to it was not saved."
            )
        salt = _child(_tree(self._text), _SALT)
        self._original.write_bytes(_with_salt(self.path, salt.value if salt else None))

    def _read_settings(self) -> dict[str, Any]:
        return {key: value for key, value in read_yaml(self.path).items() if key != _SALT}


def with_salt_of(state: dict[str, Any], stack_file: Path) -> bytes:
    """Another person's salt would reject this passphrase, and with no salt Pulumi would ask for a new one."""
    return _with_salt(stack_file, (state.get("secrets_providers", {}).get("state") or {}).get("salt"))


def text_of(file: Path) -> str:
    """Read a YAML file in the encoding that YAML's rules give it. A missing file is empty."""
    if not file.exists():
        return ""
    read_yaml(file)  # It explains a file that is not valid.
    return file.read_text(str(Reader(file.read_bytes()).encoding)).removeprefix("\ufeff")


def with_entry(text: str, key: str, value: str | None) -> str:
    """Set a top-level key to `value`, which is YAML on one line, or remove the key if that is None."""
    root = _tree(text)
    if isinstance(root, yaml.MappingNode) and root.flow_style:  # In braces, an entry has no line of its own.
        root.flow_style = False
        text = yaml.serialize(root, allow_unicode=True)
    text += "\n" if text and not text.endswith("\n") else ""
    for name, old in _pairs(_tree(text)):
        if name.value == key:
            start = name.start_mark.index - name.start_mark.column
            text = text[:start] + text[text.index("\n", old.end_mark.index - 1) + 1 :]
    if value is None:
        return text
    root = _tree(text)
    end, indent = (root.end_mark.index, root.start_mark.column) if root and _pairs(root) else (len(text), 0)
    return f"{text[:end]}{' ' * indent}{key}: {value}\n{text[end:]}"


def _with_salt(file: Path, salt: str | None) -> bytes:
    text = text_of(file)
    # A secret can be opened only with the salt that the file already has.
    return (text if text and _has_secret(read_yaml(file)) else with_entry(text, _SALT, salt)).encode()


def _has_secret(value: object) -> bool:
    """Pulumi writes a secret as a map whose only key is `secure`."""
    if isinstance(value, dict):
        return list(value) == ["secure"] or _has_secret(list(value.values()))
    return isinstance(value, list) and any(map(_has_secret, value))


def _tree(text: str) -> yaml.Node | None:
    root: yaml.Node | None = yaml.compose(text, yaml.CSafeLoader)
    return root


def _pairs(node: yaml.Node | None) -> list[tuple[yaml.Node, yaml.Node]]:
    return node.value if isinstance(node, yaml.MappingNode) else []


def _child(node: yaml.Node | None, name: str) -> yaml.Node | None:
    return next((value for key, value in _pairs(node) if fold(str(key.value)) == name), None)
