"""A stand-in for one of Pulumi's cloud plugins, which hands every call to the real Terraform provider."""

import base64
import functools
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version

import grpc
from google.protobuf import empty_pb2, json_format, struct_pb2
from pulumi.runtime.proto import plugin_pb2, provider_pb2_grpc
from pulumi.runtime.proto import provider_pb2 as pb

from tests.testbeds.bridge.shapes import (
    propose,
    sdk_class,
    terraform_name,
    terraform_type,
    to_pulumi,
    to_terraform,
)
from tests.testbeds.bridge.terraform import Provider, RejectedError

_SIGNATURE, _SECRET = "4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270"


@dataclass
class Change:
    """A creation has no prior state, and a deletion no planned one."""

    urn: str
    kind: str
    inputs: dict
    prior: dict | None
    private: bytes
    planned: dict | None = None
    config: dict | None = None

    @property
    def token(self):
        return _token(self.urn)


def _revealed(value):
    if isinstance(value, dict):
        return (
            _revealed(value["value"]) if _SIGNATURE in value else {k: _revealed(v) for k, v in value.items()}
        )
    return list(map(_revealed, value)) if isinstance(value, list) else value


def _plain(message):
    return _revealed(json_format.MessageToDict(message))


def _struct(value):
    return json_format.ParseDict(value, struct_pb2.Struct())


def _token(urn):
    return urn.split("::")[2].rpartition("$")[2]


def _saved(properties):
    state, private = json.loads(_plain(properties)["__terraform"])
    return state, base64.b64decode(private)


def rpc(method):
    @functools.wraps(method)
    def call(self, request, context):
        try:
            return method(self, request) or empty_pb2.Empty()
        except RejectedError as error:
            return context.abort(grpc.StatusCode.UNKNOWN, str(error))

    return call


class Plugin(provider_pb2_grpc.ResourceProviderServicer):
    """A subclass overrides the lower-case public methods for what it has nowhere to apply."""

    name_arguments = ("name",)

    def __init__(self, sdk, release):
        self._sdk, self._prefix = sdk, release.name
        self.terraform = Provider(release.binary())

    def serve(self):
        server = grpc.server(ThreadPoolExecutor(16))
        provider_pb2_grpc.add_ResourceProviderServicer_to_server(self, server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        os.write(1, b"%d\n" % port)
        server.wait_for_termination()

    def configure(self, settings):
        self.terraform.configure(to_terraform(settings, self.terraform.config_schema))

    def is_made_up(self, kind):
        return False

    def apply(self, change):
        """The new state and the provider's private data."""
        return self.terraform.apply(change.kind, change.prior, change.planned, change.config, change.private)

    def _kind(self, urn):
        kind = terraform_type(_token(urn), self.terraform.resources, self._prefix)
        return kind, self.terraform.schema(kind)

    def _outputs(self, urn, state, private):
        schema, outputs = self._kind(urn)[1], to_pulumi(state, sdk_class(_token(urn)))
        outputs["__terraform"] = json.dumps([state, base64.b64encode(private).decode()])
        secret = [
            name
            for name in outputs
            if schema.get(terraform_name(name, schema), {"sensitive": True}).get("sensitive")
        ]
        return _struct(outputs | {name: {_SIGNATURE: _SECRET, "value": outputs[name]} for name in secret})

    def _plan(self, urn, inputs, stored=None):
        kind, schema = self._kind(urn)
        config = to_terraform(_plain(inputs), schema)
        prior, private = _saved(stored) if stored else (None, b"")
        return (
            prior,
            config,
            *self.terraform.plan(kind, prior, propose(prior, config, schema), config, private),
        )

    def _change(self, request, inputs, stored=None):
        prior, config, state, _, private = self._plan(request.urn, inputs, stored)
        if not request.preview:
            kind = self._kind(request.urn)[0]
            change = Change(request.urn, kind, _plain(inputs), prior, private, state, config)
            state, private = self.apply(change)
        return "" if request.preview else state["id"], self._outputs(request.urn, state, private)

    @rpc
    def GetPluginInfo(self, _):
        return plugin_pb2.PluginInfo(version=version(self._sdk))

    @rpc
    def CheckConfig(self, request):
        return pb.CheckResponse(inputs=request.news)

    @rpc
    def DiffConfig(self, _):
        return pb.DiffResponse()

    @rpc
    def Cancel(self, _):
        return None

    @rpc
    def Configure(self, request):
        self.terraform.connect()
        settings = {
            name: json.loads(value)
            if isinstance(value, str) and re.match(r"[\[{]|true$|false$", value)
            else value
            for name, value in _plain(request.args).items()
            if name != "version"
        }
        self.configure(settings)
        return pb.ConfigureResponse(supportsPreview=True)

    @rpc
    def Check(self, request):
        (kind, schema), inputs = self._kind(request.urn), _plain(request.news)
        try:
            self.terraform.validate(kind, to_terraform(inputs, schema))
        except RejectedError as error:
            return pb.CheckResponse(failures=[pb.CheckFailure(reason=str(error))])
        return pb.CheckResponse(inputs=_struct(inputs))

    @rpc
    def Diff(self, request):
        olds, news = _plain(request.old_inputs), _plain(request.news)
        if olds == news and self.is_made_up(self._kind(request.urn)[0]):
            return pb.DiffResponse(changes=pb.DiffResponse.DIFF_NONE)
        prior, _, planned, replacing, _ = self._plan(request.urn, request.news, request.olds)
        changed = {key for key in planned if planned[key] != prior[key]}

        def named(keys):
            return [name for name in olds | news if terraform_name(name, planned) in keys] or sorted(keys)

        changes = pb.DiffResponse.DIFF_SOME if changed else pb.DiffResponse.DIFF_NONE
        replaces = named(changed & set(replacing) - {"id"})
        # As Pulumi's own plugin does for a resource whose name is given.
        first = bool(replaces) and any(name in news for name in self.name_arguments)
        return pb.DiffResponse(
            changes=changes, diffs=named(changed), replaces=replaces, deleteBeforeReplace=first
        )

    @rpc
    def Create(self, request):
        identifier, outputs = self._change(request, request.properties)
        return pb.CreateResponse(id=identifier, properties=outputs)

    @rpc
    def Update(self, request):
        return pb.UpdateResponse(properties=self._change(request, request.news, request.olds)[1])

    @rpc
    def Read(self, request):
        kind, schema = self._kind(request.urn)
        if "__terraform" in request.properties.fields:
            state, private = _saved(request.properties)
        else:  # From `daskup unlock`, which knows only its id and its inputs.
            state, private = to_terraform(_plain(request.properties), schema) | {"id": request.id}, b""
        if not self.is_made_up(kind):
            state, private = self.terraform.read(kind, state, private)
        if not state:
            return pb.ReadResponse()
        return pb.ReadResponse(
            id=request.id, properties=self._outputs(request.urn, state, private), inputs=request.inputs
        )

    @rpc
    def Delete(self, request):
        kind, (state, private) = self._kind(request.urn)[0], _saved(request.properties)
        self.apply(Change(request.urn, kind, _plain(request.old_inputs), state, private))

    @rpc
    def Invoke(self, request):
        kind = terraform_type(request.tok, self.terraform.sources, self._prefix)
        config = to_terraform(_plain(request.args), self.terraform.source_schema(kind))
        found = to_pulumi(self.terraform.query(kind, config), sdk_class(request.tok))
        return pb.InvokeResponse(**{"return": _struct(found)})
