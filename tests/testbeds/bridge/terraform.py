"""A client of Terraform's provider protocol 5."""

import json
import os
import subprocess
from collections import defaultdict

import grpc
import msgpack

from daskup.settings.values import UNKNOWN

# go-plugin's public handshake, the same for every provider.
_HANDSHAKE = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "5",
}


class RejectedError(Exception):
    pass


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _encode(*fields):
    """Our requests have only length-delimited fields, numbered from 1."""
    return b"".join(
        _varint(i << 3 | 2) + _varint(len(each)) + each for i, each in enumerate(fields, 1) if each
    )


def _decode(data):
    """A protobuf message as {field number: [int or bytes]}."""
    fields, position = defaultdict(list), 0

    def number():
        nonlocal position
        value = shift = 0
        while True:
            byte, position = data[position], position + 1
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value

    while position < len(data):
        key, value = number(), number()
        if key & 7 == 2:
            value, position = data[position : position + value], position + value
        fields[key >> 3].append(value)
    return fields


def _pack(value):
    def marked(each):
        if isinstance(each, dict):
            return {key: marked(inner) for key, inner in each.items()}
        if isinstance(each, list):
            return list(map(marked, each))
        return msgpack.ExtType(0, b"\0") if each == UNKNOWN else each

    return _encode(msgpack.packb(marked(value)))


def _unpack(field):
    return msgpack.unpackb(_decode(field[0])[1][0], ext_hook=lambda *_: UNKNOWN) if field else None


def _block(data):
    """A schema as {name: spec}. An attribute's spec has "type", and a nested block's has "block"."""
    message, specs = _decode(data), {}
    for each in map(_decode, message[2]):
        traits = {"required": bool(each[4]), "computed": bool(each[6]), "sensitive": bool(each[7])}
        specs[each[1][0].decode()] = {"type": json.loads(each[2][0]), **traits}
    for each in map(_decode, message[3]):
        nesting = each[3][0]
        traits = {"single": nesting in (1, 5), "set": nesting == 3, "required": bool(sum(each[4]))}
        specs[each[1][0].decode()] = {"block": _block(each[2][0] if each[2] else b""), **traits}
    return specs


def _first_step(path):
    return _decode(_decode(path)[1][0])[1][0].decode()


class Provider:
    def __init__(self, binary):
        # With setpriv it dies with us, even when the engine sends SIGKILL.
        self._process = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", binary],
            env={**os.environ, **_HANDSHAKE, "TF_LOG_SDK": "off", "GOGC": "400"},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def connect(self):
        address = self._process.stdout.readline().decode().split("|")[3]
        self._channel = grpc.insecure_channel(f"unix:{address}", [("grpc.max_receive_message_length", -1)])
        schemas = self._call("GetSchema", 4)
        self.config_schema = _block(_decode(schemas[1][0])[2][0])
        self.resources = {each[1][0].decode(): each[2][0] for each in map(_decode, schemas[2])}
        self.sources = {each[1][0].decode(): each[2][0] for each in map(_decode, schemas[3])}

    def schema(self, kind):
        return _block(_decode(self.resources[kind])[2][0])

    def source_schema(self, kind):
        return _block(_decode(self.sources[kind])[2][0])

    def configure(self, config):
        self._call("Configure", 1, b"1.11.5", _pack(config))

    def validate(self, kind, config):
        self._call("ValidateResourceTypeConfig", 1, kind.encode(), _pack(config))

    def plan(self, kind, prior, proposed, config, private):
        """The planned state, the attributes that force a replacement, and the provider's private data."""
        reply = self._call(
            "PlanResourceChange", 4, kind.encode(), *map(_pack, (prior, proposed, config)), private
        )
        return _unpack(reply[1]), list(map(_first_step, reply[2])), b"".join(reply[3])

    def apply(self, kind, prior, planned, config, private):
        reply = self._call(
            "ApplyResourceChange", 3, kind.encode(), *map(_pack, (prior, planned, config)), private
        )
        return _unpack(reply[1]), b"".join(reply[2])

    def read(self, kind, state, private):
        reply = self._call("ReadResource", 2, kind.encode(), _pack(state), private)
        return _unpack(reply[1]), b"".join(reply[3])

    def query(self, kind, config):
        self._call("ValidateDataSourceConfig", 1, kind.encode(), _pack(config))
        return _unpack(self._call("ReadDataSource", 2, kind.encode(), _pack(config))[1])

    def _call(self, method, diagnostics_field, *fields):
        reply = _decode(self._channel.unary_unary(f"/tfplugin5.Provider/{method}")(_encode(*fields)))
        diagnostics = map(_decode, reply[diagnostics_field])
        if errors := [b": ".join(each[2] + each[3]).decode() for each in diagnostics if each[1] == [1]]:
            raise RejectedError("; ".join(errors))
        return reply
