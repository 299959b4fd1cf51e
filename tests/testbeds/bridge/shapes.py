"""Pulumi's names and shapes to Terraform's and back, from the provider's schema and the SDK's type hints."""

import json
import threading
import typing
from importlib import import_module

from pulumi import _types

from daskup.settings.values import UNKNOWN
from tests.testbeds.bridge.terraform import RejectedError

_IMPORTING = threading.Lock()  # The SDK's lazy modules are not thread-safe.


def _flat(name):
    return name.replace("_", "").lower()


def terraform_type(token, known, prefix):
    _, module, name = token.split(":")
    module, name = module.partition("/")[0], name.removeprefix("get")
    by_flat_name = {_flat(kind): kind for kind in known}
    # Such as storage.Bucket, projects.Service, serviceaccount.Account and ec2.Vpc.
    stems = (module, module.removesuffix("s"), module.removesuffix(name.lower()), "")
    for guess in (_flat(prefix + stem + name) for stem in stems):
        if guess in by_flat_name:
            return by_flat_name[guess]
    raise RejectedError(f"the Terraform provider has nothing for {token}")


def terraform_name(name, names):
    """Pulumi writes names in camelCase, and those of lists in the plural."""
    by_flat_name, flat = {_flat(each): each for each in names}, _flat(name)
    guesses = (flat, flat.removesuffix("s"), flat.removesuffix("es"), flat.removesuffix("ies") + "y")
    return next((by_flat_name[guess] for guess in guesses if guess in by_flat_name), None)


def _listed(value):
    return value if isinstance(value, list) else [value]


def _cast(value, kind):
    if value is None or value == UNKNOWN:
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(kind, str):
        return json.dumps(value) if kind == "string" and not isinstance(value, str) else value
    if kind[0] == "object":
        return to_terraform(value, {key: {"type": each} for key, each in kind[1].items()})
    if kind[0] == "map":
        return {key: _cast(each, kind[1]) for key, each in value.items()}
    return [_cast(each, kind[1]) for each in _listed(value)]


def to_terraform(properties, schema):
    if properties == UNKNOWN:
        return properties
    config = {key: [] if "block" in spec and not spec["single"] else None for key, spec in schema.items()}
    for name, value in properties.items():
        if name.startswith("__") or value is None:
            continue
        if not (key := terraform_name(name, schema)):
            raise RejectedError(f"the Terraform provider has no argument for {name!r}")
        spec = schema[key]
        if "type" in spec or value == UNKNOWN:
            config[key] = _cast(value, spec.get("type"))
        elif spec["single"]:
            config[key] = to_terraform(value, spec["block"])
        else:
            config[key] = [to_terraform(each, spec["block"]) for each in _listed(value)]
    # Terraform itself enforces this, not the provider.
    if missing := [key for key, spec in schema.items() if spec.get("required") and config[key] in (None, [])]:
        raise RejectedError(f"missing required arguments: {missing}")
    return config


def propose(prior, config, schema):
    """The config, with the computed values that it leaves out carried over from the prior state."""
    if not isinstance(prior, dict) or not isinstance(config, dict):
        return config
    proposed = {}
    for key, spec in schema.items():
        old, new, inner = prior[key], config[key], spec.get("block")
        if inner is None:
            proposed[key] = old if new is None and spec["computed"] else new
        elif not isinstance(new, list):
            proposed[key] = propose(old, new, inner)
        elif spec["set"]:
            proposed[key] = [next((o for o in old or [] if propose(o, n, inner) == o), n) for n in new]
        else:
            proposed[key] = [
                propose(old[i] if i < len(old or []) else None, n, inner) for i, n in enumerate(new)
            ]
    return proposed


def settled(value, spec, blank=lambda _: None):
    """A planned value, with `blank(type)` in place of whatever is unknown."""
    if "block" not in spec:
        return blank(spec["type"]) if UNKNOWN in json.dumps(value) else value
    if isinstance(value, dict):
        return {key: settled(each, spec["block"][key], blank) for key, each in value.items()}
    return [] if value == UNKNOWN else value and [settled(each, spec, blank) for each in value]


def sdk_class(token):
    """A resource's class, or that of a function's result."""
    package, module, name = token.split(":")
    if name.startswith("get"):
        name = f"G{name[1:]}Result"
    with _IMPORTING:
        return getattr(import_module(f"pulumi_{package}.{module.partition('/')[0]}"), name)


def to_pulumi(value, hint):
    if value is None or value == UNKNOWN:
        return value
    hint = _types.unwrap_type(hint)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin and len(arguments) == 1:
        return [to_pulumi(each, arguments[0]) for each in value]
    if isinstance(value, list):  # Pulumi flattens lists of at most one.
        return to_pulumi(value[0], hint) if value else None
    if origin or not isinstance(value, dict):
        return value
    hints = _types.output_type_types(hint) if _types.is_output_type(hint) else _types.resource_types(hint)
    pairs = ((name, to_pulumi(value.get(terraform_name(name, value)), each)) for name, each in hints.items())
    return {name: each for name, each in pairs if each is not None}
