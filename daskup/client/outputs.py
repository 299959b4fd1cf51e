"""Finds the clusters and the secrets in a stack's outputs, which a program may name and nest as it likes."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

# What Pulumi shows in place of a secret.
_HIDDEN = "[secret]"
# The key with which Pulumi's state marks a secret.
_SIGNATURE = "4dabf18193072939515e22adb298388d"
_SECRET_OUTPUTS = ("connection", "kubeconfig", "ec2ClusterKwargs", "passwords")
_OPEN_FIELDS_OF_RECORD = ("version", "stack", "target", "address", "expected")


def plain(value: Any) -> Any:
    """Unwraps the secrets in a state that was exported with --show-secrets."""
    if isinstance(value, dict):
        if _SIGNATURE in value:
            return plain(json.loads(value["plaintext"]))
        return {key: plain(each) for key, each in value.items()}
    return list(map(plain, value)) if isinstance(value, list) else value


def clusters_in(outputs: object) -> dict[str, dict[str, Any]]:
    """Return each cluster's outputs, keyed by their dotted path. The top level's path is empty."""
    return {".".join(path): values for path, values in _find_clusters(outputs, ())}


def _find_clusters(value: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    if _is_record(value):
        yield path, StackOutputs.hiding({"connection": value}, {"connection"})
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _find_clusters(each, (*path, str(index)))
    elif isinstance(value, dict):
        # A program's other resources may have an output of that name too.
        is_cluster = _is_record(value.get("connection")) or value.get("connection") == _HIDDEN
        if is_cluster:
            yield path, value
        for name, each in value.items():
            if not (is_cluster and name == "connection"):
                yield from _find_clusters(each, (*path, str(name)))


def _is_record(value: object) -> bool:
    return isinstance(value, Mapping) and {"version", "target", "credentials"} <= value.keys()


class StackOutputs(dict[str, Any]):
    """Its repr leaves out secrets, since a saved notebook would keep them."""

    _secret_names: frozenset[str] = frozenset()

    @classmethod
    def hiding(cls, values: dict[str, Any], secret_names: set[str]) -> "StackOutputs":
        outputs = cls(values)
        outputs._secret_names = frozenset(secret_names)
        return outputs

    def __repr__(self) -> str:
        return repr({name: _HIDDEN if name in self._secret_names else each for name, each in self.items()})


def with_secrets_hidden(value: Any, shown: Any) -> Any:
    """Return an equal value whose repr leaves out secrets at every depth. `shown` is Pulumi's masked copy."""
    if isinstance(value, list):
        is_alike = isinstance(shown, list) and len(shown) == len(value)
        return list(map(with_secrets_hidden, value, shown if is_alike else value))
    if not isinstance(value, dict):
        return value
    # Someone who picks a secret such as `passwords` out of the outputs wants to see it, but not a key.
    shown = shown if isinstance(shown, dict) else value
    secret_names = {
        name
        for name, each in value.items()
        if name in _SECRET_OUTPUTS
        or _is_record(each)
        or (_is_record(value) and name not in _OPEN_FIELDS_OF_RECORD)
        or _is_hidden(shown.get(name, _HIDDEN))
    }
    values = {name: with_secrets_hidden(each, shown.get(name)) for name, each in value.items()}
    return StackOutputs.hiding(values, secret_names) if secret_names else values


def _is_hidden(shown: object) -> bool:
    return any(map(_is_hidden, shown)) if isinstance(shown, list) else shown == _HIDDEN
