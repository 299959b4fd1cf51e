"""Parses `env`, `dask` and Helm values, which are maps whose keys belong to other programs."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from daskup.errors import Problem
from daskup.settings.values import BadValueError, parse_flag

# Pulumi passes all config in one variable, and Linux refuses to start a program if one has 128 KiB.
MOST_CONFIG_BYTES = 100_000
TOO_LARGE, TOO_LARGE_FIX = "is over 100 kB", "put data in a bucket or in the image, and name it here"
_DASKS_OWN = ("admin", "array", "daskup", "dataframe", "distributed", "optimization")
_TLS_FIX = "remove it; daskup issues the certificates and always requires them"
_OWNED_DASK_KEYS = {
    "distributed.comm.require-encryption": _TLS_FIX,
    **{f"distributed.comm.tls.{key}": _TLS_FIX for key in ("ca-file", "scheduler", "worker", "client")},
    "distributed.scheduler.idle-timeout": "use daskup:idleTimeout, which also counts running scripts",
    "scheduler-address": "remove it; daskup sets the address",
}
_OWNED_VARIABLES = {
    "CUDF_SPILL": "use daskup:workerOptions.enableCudfSpill, which covers workers, scheduler and scripts",
    "DASK_CONFIG": "put Dask's settings under daskup:dask",
}


def parse_map(value: object) -> dict[str, Any]:
    # The value is not shown, as it may be a secret.
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise BadValueError("is not a map", "write one indented `name: value` line for each entry")
    if len(str(value)) > MOST_CONFIG_BYTES:
        raise BadValueError(TOO_LARGE, TOO_LARGE_FIX)
    return dict(value)


def parse_plain_data(value: object) -> dict[str, Any]:
    data = parse_map(value)
    try:
        json.dumps(data, allow_nan=False)
    except (TypeError, ValueError):
        raise BadValueError("is not plain data", "use text, numbers, booleans, lists and maps") from None
    return data


def parse_dask_config(value: object) -> dict[str, Any]:
    """Nest the keys as Dask's files do. Like `dask.config.set`, this splits only the outer keys at dots."""
    nested: dict[str, Any] = {}
    for key, setting in parse_map(value).items():
        for part in reversed(key.split(".")):
            setting = {part: setting}
        nested = merge_dask_config(nested, setting)
    plain = parse_plain_data(nested)
    return {key: _as_dask_reads(each) if key in _DASKS_OWN else each for key, each in plain.items()}


def _as_dask_reads(value: object) -> object:
    """Pulumi hands `no` over as text, which Dask would take for true."""
    if isinstance(value, dict):
        return {key: each if "environ" in str(key) else _as_dask_reads(each) for key, each in value.items()}
    if isinstance(value, str):
        if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?", value):
            return json.loads(value)
        with suppress(BadValueError):
            return parse_flag(value)
    return value


def merge_dask_config(base: Mapping[str, Any], winner: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in winner.items():
        key = next((known for known in merged if _dask_name(known) == _dask_name(key)), key)
        both_maps = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge_dask_config(merged[key], value) if both_maps else value
    return merged


def env_text(value: object) -> str:
    return json.dumps(value) if isinstance(value, bool) else str(value)


def env_problems(env: Mapping[str, object]) -> list[Problem]:
    problems = []
    for name, value in env.items():
        path = f"daskup:env.{name}"
        dask_key = name.removeprefix("DASK_").lower().replace("__", ".") if name.startswith("DASK_") else ""
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            problems.append(Problem(path, "is not a variable's name", "use letters, digits and _ only"))
        elif fix := _OWNED_VARIABLES.get(name) or _owner_fix(dask_key):
            problems.append(Problem(path, "is set by daskup", fix))
        elif not isinstance(value, str | int | float) or "\0" in str(value):
            problems.append(Problem(path, "is not text", 'write one value in quotes; "" is an empty one'))
    return problems


def dask_problems(config: Mapping[str, Any], prefix: str = "") -> list[Problem]:
    problems = []
    for key, value in config.items():
        dotted = prefix + str(key)
        if fix := _owner_fix(dotted):
            problems.append(Problem(f"daskup:dask.{dotted}", "is set by daskup", fix))
        elif isinstance(value, Mapping):
            problems += dask_problems(value, dotted + ".")
        elif any(owned.startswith(_dask_name(dotted) + ".") for owned in _OWNED_DASK_KEYS):
            problems.append(Problem(f"daskup:dask.{dotted}", "is not a map", "put settings under it"))
    return problems


def _owner_fix(dotted: str) -> str | None:
    name = _dask_name(dotted) + "."
    return next((fix for owned, fix in _OWNED_DASK_KEYS.items() if name.startswith(owned + ".")), None)


def _dask_name(key: object) -> str:
    return str(key).replace("_", "-")
