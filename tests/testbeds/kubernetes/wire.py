"""Manifests as Pulumi's engine sends and stores them: with secrets, unknowns, and floats for integers."""

import json

from google.protobuf import json_format, struct_pb2

_SIGNATURE, _SECRET = "4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270"
_UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"


def _revealed(value):
    if isinstance(value, dict):
        if _SIGNATURE in value:
            return _revealed(value.get("value"))
        return {key: _revealed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_revealed, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def plain(message):
    return _revealed(json_format.MessageToDict(message))


def struct(value):
    return json_format.ParseDict(value, struct_pb2.Struct())


def has_unknowns(value):
    return _UNKNOWN in json.dumps(value)


def _secret(value):
    return {_SIGNATURE: _SECRET, "value": value}


def _marked(value, model):
    if isinstance(value, dict) and isinstance(model, dict) and _SIGNATURE not in model:
        return {key: _marked(item, model.get(key)) for key, item in value.items()}
    # A list is secret as a whole if anything in it is.
    return _secret(value) if _SIGNATURE in json.dumps(model) else value


def with_secrets(manifest, inputs):
    """Marks what is secret in the message `inputs`; or, of a Secret, its data and nothing else."""
    if manifest["kind"] == "Secret":
        return manifest | {key: _secret(manifest[key]) for key in manifest.keys() & {"data", "stringData"}}
    return _marked(manifest, json_format.MessageToDict(inputs))
