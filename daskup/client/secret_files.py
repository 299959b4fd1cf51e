"""Recognizes the files that hold secrets."""

import re
from pathlib import Path

# Saved outputs may be this large, and keys are far smaller.
MOST_SEARCHED_BYTES = 10**7

_ENV_FILE = re.compile(r"\.envrc|\.env[._-].*|.*\.env", re.IGNORECASE)
_TEMPLATE = re.compile(r".*[._-](example|sample|template|dist)(\.env)?", re.IGNORECASE)
_LOGINS = re.compile(r"/(\.netrc|\.pypirc|\.git-credentials|\.aws/credentials|\.pulumi/credentials\.json)\Z")
_KEY_STORES = (".p12", ".pfx", ".jks", ".ppk")
# The key's body must follow, since programs that read keys hold the first line too.
_PEM_KEY = re.compile(
    rb"PRIVATE KEY(?: BLOCK)?-----(?:\\+[rn]|[\s\"',])*+(?:Proc-Type:|Version:|Comment:|[A-Za-z0-9+/]{20})"
)
_DER_KEY = re.compile(rb"\x30(?:[\x00-\x7f]|\x81.|\x82..)\x02\x01[\x00\x01]", re.DOTALL)
_KUBECONFIG_KEY = re.compile(rb"client-key-data\"?: *\"?LS0t")
_PEM_IN_UTF_16 = "PRIVATE KEY".encode("utf-16-le")[:-1]
_WILDCARD_FOR_SECRETS = re.compile(r"!(.*/)?(\.env[._-]?\*|\*\.(env|pem|key|der|p12|pfx|jks|ppk)) *")


def secret_by_name(path: Path) -> str | None:
    """Return the kind of secret that the file's name suggests, if any."""
    if _ENV_FILE.fullmatch(path.name) and not _TEMPLATE.fullmatch(path.name):
        return "environment file"
    if _LOGINS.search(str(path)):
        return "login"
    return "private key" if path.suffix.lower() in _KEY_STORES else None


def secret_by_content(path: Path, content: bytes) -> str | None:
    if path.suffix.lower() in (".der", ".key", ".pk8") and _DER_KEY.match(content):
        return "private key"
    if _PEM_IN_UTF_16 in content:
        content = content.replace(b"\0", b"")
    if _PEM_KEY.search(content) or _KUBECONFIG_KEY.search(content):
        return "saved outputs" if b"credentials" in content and b"authority" in content else "private key"
    return None


def asks_for_secrets(line: str) -> bool:
    """Whether a line of `.daskupignore` with a wildcard can only mean secrets, as `!*.pem` does."""
    return bool(_WILDCARD_FOR_SECRETS.fullmatch(line))
