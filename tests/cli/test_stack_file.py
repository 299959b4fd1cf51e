"""Editing a stack file's salt, however the file was saved."""

import pytest

from daskup.cli.stack_file import StackFileCopy, with_salt_of
from daskup.client.project import read_yaml

STATE = {"secrets_providers": {"state": {"salt": "v1:ours"}}}
CONFIG = {"daskup:image": "secure:1", "daskup:env": {"CITY": "Zürich", "AGENT": "007"}}
BLOCK = "config:\n  daskup:image: secure:1 # 日本\n  daskup:env:\n    CITY: Zürich\n    AGENT: 007"
SALT = "encryptionsalt: v1:theirs\n"
SAVED = {
    "plain": (SALT + BLOCK).encode(),
    "salt last": f"{BLOCK}\n{SALT.strip()}".encode(),
    "no salt": BLOCK.encode(),
    "byte-order mark": (SALT + BLOCK).encode("utf-8-sig"),
    "utf-16 and crlf": (SALT + BLOCK).replace("\n", "\r\n").encode("utf-16"),
    "carriage returns": (SALT + BLOCK).replace("\n", "\r").encode(),
    "tabs": (SALT + BLOCK).replace(": ", ":\t").encode(),
    "indented document": ("---\n  " + (SALT + BLOCK).replace("\n", "\n  ") + "\n...\n").encode(),
    "braces": '{"encryptionsalt": "v1:theirs", "config": {"daskup:image": "secure:1", "daskup:env": '
    '{"CITY": "Zürich", "AGENT": 007}}}'.encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_copy_has_our_salt_and_the_settings_as_written(tmp_path, form):
    (file := tmp_path / "Pulumi.dev.yaml").write_bytes(SAVED[form])
    (scratch := tmp_path / "scratch").mkdir()
    copy = StackFileCopy(file, STATE, scratch)
    copy.quote_variables()
    assert read_yaml(copy.path) == {"config": CONFIG, "encryptionsalt": "v1:ours"}
    assert b'"007"' in copy.path.read_bytes()


@pytest.mark.parametrize(
    ("value", "salt"),
    [("{TOKEN: {secure: abc}}", "theirs"), ("[{'secure': abc}]", "theirs"), ("{} # secure: no", "ours")],
)
def test_only_a_real_secret_keeps_the_files_own_salt(tmp_path, value, salt):
    (file := tmp_path / "Pulumi.dev.yaml").write_text(f"{SALT}config:\n  daskup:env: {value}\n")
    assert f"encryptionsalt: v1:{salt}\n".encode() in with_salt_of(STATE, file)


@pytest.mark.parametrize("text", ["", "# Nothing yet.", "---\n"])
def test_an_empty_file_gets_the_salt(tmp_path, text):
    (file := tmp_path / "Pulumi.dev.yaml").write_text(text)
    file.write_bytes(with_salt_of(STATE, file))
    assert read_yaml(file) == {"encryptionsalt": "v1:ours"}
