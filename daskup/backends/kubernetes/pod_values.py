"""Parts of a pod's spec, in Kubernetes' own shapes."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from daskup.settings.passthrough import parse_map
from daskup.settings.section import fold
from daskup.settings.values import UNKNOWN, BadValueError, WholeNumber, matching, parse_text

GPU_RESOURCE = "nvidia.com/gpu"
Resources = dict[str, dict[str, str]]

_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_WORD = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_MULTIPLIERS = {"m": Fraction(1, 1000), "": Fraction(1), "k": Fraction(1000), "Ki": Fraction(1024)} | {
    prefix + suffix: Fraction(base) ** power
    for power, prefix in enumerate("MGT", start=2)
    for suffix, base in (("", 1000), ("i", 1024))
}
_LEAST_MEMORY = 2**29

parse_namespace = matching(f"{_LABEL}|{UNKNOWN}", "a namespace's name", "data-team")
parse_object_name = matching(rf"{_LABEL}(\.{_LABEL})*", "the name of a Kubernetes object", "my-name")
_parse_key = matching(rf"({_LABEL}(\.{_LABEL})*/)?{_WORD}", "a key", "example.com/pool")


def named_choice(*choices: str) -> Callable[[object], str]:
    """In any spelling. Gives Kubernetes' own."""

    def parse(value: object) -> str:
        for choice in choices:
            if fold(str(value)) == fold(choice):
                return choice
        raise BadValueError(f"{value!r} is not known", f"write one of: {', '.join(choices)}")

    return parse


def amount_of(quantity: str) -> Fraction:
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,20})?)([A-Za-z]*)", quantity)
    if not match or match[2] not in _MULTIPLIERS:
        raise BadValueError(f"{quantity!r} is not a quantity", "write it like 2, 500m or 16Gi")
    return Fraction(match[1]) * _MULTIPLIERS[match[2]]


def parse_volume_size(value: object) -> str | None:
    if value is False or str(value).lower() == "none":
        return None
    if not (size := re.fullmatch(r"(?i)([1-9][0-9]{0,8}) *([mgt])(i?)b?", str(value).strip())):
        raise BadValueError(f"{value!r} is not a volume's size", "write it like 20Gi, or write none")
    return size[1] + size[2].upper() + size[3].lower()


def _label_value(key: object, value: object) -> str:
    if not isinstance(value, str):
        raise BadValueError(f"the value of {key} is not text", "put it in quotes")
    return matching(f"({_WORD})?", "a label's value", "gpu-pool")(value)


def parse_labels(value: object) -> dict[str, str]:
    return {_parse_key(key): _label_value(key, text) for key, text in parse_map(value).items()}


def parse_annotations(value: object) -> dict[str, str]:
    annotations = parse_map(value)
    for key, text in annotations.items():
        if _parse_key(key).startswith(("daskup/", "pulumi.com/")):
            raise BadValueError(f"{key} is reserved", "remove it")
        if not isinstance(text, str):
            raise BadValueError(f"the value of {key} is not text", "put it in quotes")
    return annotations


def parse_object_names(value: object) -> tuple[str, ...]:
    """Also as a pod's spec lists them: `[{name: one}]`."""
    entries = value if isinstance(value, list | tuple) else [value]
    return tuple(
        parse_object_name(each["name"] if isinstance(each, dict) and set(each) == {"name"} else each)
        for each in entries
    )


def parse_tolerations(value: object) -> tuple[dict[str, Any], ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(each, dict) for each in value):
        fix = "write it like [{key: team, value: data, effect: NoSchedule}]"
        raise BadValueError("is not a list of tolerations", fix)
    return tuple(map(_parse_toleration, value))


def _parse_toleration(written: dict[Any, Any]) -> dict[str, Any]:
    parsers: dict[str, Callable[[object], object]] = {
        "key": _parse_key,
        "operator": named_choice("Equal", "Exists"),
        "value": lambda text: _label_value(written.get("key"), text),
        "effect": named_choice("NoSchedule", "PreferNoSchedule", "NoExecute"),
        "tolerationSeconds": WholeNumber(0, 10**9),
    }
    fields = {named_choice(*parsers)(name): each for name, each in written.items() if each not in (None, "")}
    toleration = {name: parsers[name](each) for name, each in fields.items()}
    exists = toleration.get("operator") == "Exists"
    if exists and "value" in toleration:
        raise BadValueError("has a value with the operator Exists", "remove one of the two")
    if not exists and "key" not in toleration:
        raise BadValueError("has an entry with no key", "name the taint, or write operator: Exists")
    if "tolerationSeconds" in toleration and toleration.get("effect") != "NoExecute":
        raise BadValueError("has tolerationSeconds without the effect NoExecute", "remove it")
    return toleration


def parse_resources(value: object) -> Resources:
    resources: Resources = {"requests": {}, "limits": {}}
    for side, amounts in parse_map(value).items():
        if (side := side.lower()) not in resources:
            fix = "write it like {requests: {cpu: 2}, limits: {memory: 16Gi}}"
            raise BadValueError(f"{side} is neither requests nor limits", fix)
        for name, amount in parse_map(amounts).items():
            resources[side] |= _parse_resource(_parse_key(name), parse_text(str(amount)).strip())
    for name, limit in resources["limits"].items():
        if amount_of(resources["requests"].get(name, limit)) > amount_of(limit):
            raise BadValueError(f"requests more {name} than its limit", "lower the request")
    return resources


def _parse_resource(name: str, quantity: str) -> dict[str, str]:
    if name.lower() in ("cpu", "memory", "ephemeral-storage"):
        name = name.lower()
    # Kubernetes knows 14G and 14Gi, but not 14 gb. A small m is its thousandth.
    if name != "cpu" and (size := re.fullmatch(r"(?i)([0-9.]+) *([gt]|m(?=[ib]))(i?)b?", quantity)):
        quantity = size[1] + size[2].upper() + size[3].lower()
    amount = amount_of(quantity)
    if name == GPU_RESOURCE:
        if amount != 1:
            raise BadValueError(f"asks for {quantity} GPUs a pod, and each has one", "set daskup:workers")
        return {}
    if name not in ("cpu", "memory", "ephemeral-storage") and not re.match(r"hugepages-|.*/", name):
        raise BadValueError(f"{name} is not a resource", "write cpu, memory or ephemeral-storage")
    if name == "memory" and amount < _LEAST_MEMORY:
        raise BadValueError(f"{quantity} is too little memory", "write 512Mi or more, with its unit")
    return {name: quantity}
