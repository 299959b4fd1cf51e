"""What goes into an AMI, and the Image Builder component that puts it there."""

import base64
import hashlib
import json
from dataclasses import astuple, dataclass
from pathlib import Path

import yaml

from daskup.ami.shell import render_variables

BAKED_IMAGE = "localhost/daskup:baked"
# Raise this only when AMIs baked before would no longer do. It makes every stack bake again.
_GENERATION = 1
_FOLDER = "/opt/daskup/bake"
_SOURCES = Path(__file__).parent
_SHIPPED = ("pull-image.sh", "bake/build.sh", "bake/Dockerfile", "bake/test.sh", "bake/check_answer.py")


def base_ami_parameter(architecture: str) -> str:
    """The Deep Learning base with one CUDA, as the container brings its own and fewer bytes load faster."""
    return f"/aws/service/deeplearning/ami/{architecture}/base-with-single-cuda-ubuntu-24.04/latest/ami-id"


@dataclass(frozen=True)
class Recipe:
    # An AMI's id, or the parameter that names one. The parameter is read once, when the bake begins.
    base: str
    image: str
    packages: tuple[str, ...]
    engine: str

    @property
    def hash(self) -> str:
        return hashlib.sha256(json.dumps([_GENERATION, *astuple(self)]).encode()).hexdigest()[:12]

    def files(self) -> dict[str, bytes]:
        variables = {"SOURCE_IMAGE": self.image, "BAKED_IMAGE": BAKED_IMAGE, "ENGINE": self.engine}
        return {
            **{Path(name).name: (_SOURCES / name).read_bytes() for name in _SHIPPED},
            "settings.env": render_variables(variables).encode(),
            # s3fs always, so that granting a bucket needs no new bake.
            "requirements.txt": "".join(f"{line}\n" for line in ("s3fs", *self.packages)).encode(),
        }

    def component(self) -> str:
        # In base64, since Image Builder would fill in any `{{ ... }}` in a user's text.
        writes = [
            f"echo {base64.b64encode(content).decode()} | base64 --decode >{_FOLDER}/{name}"
            for name, content in self.files().items()
        ]
        phases = {"build": [f"mkdir -p {_FOLDER}", *writes], "test": []}
        document = {
            "name": "daskup",
            "schemaVersion": 1.0,
            "phases": [
                {
                    "name": phase,
                    "steps": [
                        {
                            "name": phase.title(),
                            "action": "ExecuteBash",
                            "inputs": {"commands": ["set -e", *commands, f"bash {_FOLDER}/{phase}.sh"]},
                        }
                    ],
                }
                for phase, commands in phases.items()
            ],
        }
        return yaml.safe_dump(document, sort_keys=False, width=2**16)
