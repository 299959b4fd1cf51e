"""The copy of a stack file that Pulumi gets. To the real one it would add a salt that locks others out."""

import codecs
import json
import re
from pathlib import Path
from typing import Any

import yaml

from daskup.client.project import read_yaml
from daskup.errors import DaskupError
from daskup.settings.section import fold

_SALT_LINE = re.compile(rb"(?m)^encryptionsalt:.*\n?")
_SECRET = re.compile(rb"""\bsecure["']?\s*:""")


class StackFileCopy:
    def __init__(self, original: Path, state: dict[str, Any], scratch: Path) -> None:
        self._original = original
        self._content = _content_of(original)
        self.path = scratch / original.name
        self.path.write_bytes(with_salt_of(state, self._content))
        self._settings = self._read_settings()

    def quote_variables(self) -> None:
        """Pulumi writes back what it has parsed, which would turn a variable's 1.10 into 1.1 unseen."""
        text = self.path.read_bytes().decode()
        variables = _entries(_entries(yaml.compose(text, yaml.SafeLoader)).get("config")).get("daskup:env")
        values = [value for _, value in variables.value] if isinstance(variables, yaml.MappingNode) else []
        for value in sorted(set(values), key=lambda node: -node.start_mark.index):
            start, end = value.start_mark.index, value.end_mark.index
            if text[start:end] == value.value and not value.tag.endswith(":null"):
                text = text[:start] + json.dumps(value.value, ensure_ascii=False) + text[end:]
        self.path.write_bytes(text.encode())

    def save_changes(self) -> None:
        """Takes what Pulumi set or removed into the real file. The salt goes along only with a secret."""
        if self._read_settings() == self._settings:
            return
        if _content_of(self._original) != self._content:
            raise DaskupError(
                f"{self._original.name} was edited while Pulumi ran, so Pulumi's change to it was not saved."
            )
        salt_line = b"".join(_SALT_LINE.findall(_as_utf8(self._content)))
        self._original.write_bytes(_with_salt_line(self.path.read_bytes(), salt_line))

    def _read_settings(self) -> dict[str, Any]:
        return {key: value for key, value in read_yaml(self.path).items() if key != "encryptionsalt"}


def with_salt_of(state: dict[str, Any], stack_file: bytes) -> bytes:
    """Someone else's salt would reject this passphrase, and with none Pulumi would ask for a new one."""
    salt = (state.get("secrets_providers", {}).get("state") or {}).get("salt")
    return _with_salt_line(_as_utf8(stack_file), f"encryptionsalt: {salt}\n".encode() if salt else b"")


def _with_salt_line(stack_file: bytes, line: bytes) -> bytes:
    # Its secrets need the salt that it has.
    if _SECRET.search(stack_file) or stack_file.lstrip().startswith(b"{"):
        return stack_file
    unsalted = _SALT_LINE.sub(b"", stack_file)
    return unsalted + (b"\n" if unsalted[-1:] not in b"\n" else b"") + line


def _entries(node: yaml.Node | None) -> dict[str, yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return {fold(str(key.value)): value for key, value in pairs}


def _as_utf8(stack_file: bytes) -> bytes:
    if stack_file.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As PowerShell saves it.
        stack_file = stack_file.decode("utf-16").encode()
    return stack_file.removeprefix(codecs.BOM_UTF8)


def _content_of(file: Path) -> bytes:
    return file.read_bytes() if file.exists() else b""
