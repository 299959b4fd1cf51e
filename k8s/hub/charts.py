"""The two charts, and how the user's values join ours."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from daskup import release

Values = dict[str, Any]
# Other lists are added to, since ours hold what the pods need.
_REPLACED_LISTS = ("profileList",)


@dataclass(frozen=True)
class Chart:
    name: str
    repository: str
    version: str


GATEWAY_CHART = Chart("dask-gateway", "https://helm.dask.org", release.pinned("dask-gateway"))
# Its JupyterHub must be the one that the `notebook` extra pins.
HUB_CHART = Chart("jupyterhub", "https://hub.jupyter.org/helm-chart/", "4.4.0")


def merged(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Values:
    result = dict(ours)
    for key, value in theirs.items():
        mine = result.get(key)
        if isinstance(mine, dict) and isinstance(value, Mapping):
            value = merged(mine, value)
        elif isinstance(mine, dict) and isinstance(value, str | list):
            # The charts take these in either shape, and ours must stay.
            value = mine | _as_map(value)
        elif isinstance(mine, list) and isinstance(value, list) and key not in _REPLACED_LISTS:
            value = mine + [each for each in value if each not in mine]
        result[key] = value
    return result


def _as_map(value: str | list[Any]) -> Values:
    return {
        f"given-{index:03}": each for index, each in enumerate([value] if isinstance(value, str) else value)
    }


def config_program(file: str, settings: Mapping[str, Any], *needs: ModuleType) -> str:
    """One of the files beside this one, after the modules that it needs and with the call that applies it."""
    source = "\n\n".join([*map(inspect.getsource, needs), (Path(__file__).parent / file).read_text()])
    return f"{source}\n\nconfigure(c, {json.dumps(settings, sort_keys=True)!a})\n"


def image_values(image: str) -> dict[str, str]:
    """The charts join the two with a colon, which also restores a digest."""
    name, _, tag = image.rpartition(":")
    return {"name": name, "tag": tag} if name and "/" not in tag else {"name": image, "tag": "latest"}
