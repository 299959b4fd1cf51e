"""The keys under `daskup:pbs`."""

import re
from typing import Annotated

from pydantic import PlainValidator

from daskup.backends.batch.settings import BatchSettings, parse_name
from daskup.backends.shell.settings import Directory
from daskup.settings.values import BadValueError, matching, parse_names, parse_texts

_SETTING_OF_OPTION = {"-q": "daskup:pbs.queue", "-A": "daskup:pbs.account"}
_SETTING_OF_RESOURCE = {
    **dict.fromkeys(("select", "nodes", "mpiprocs"), "daskup:workers, or daskup:pbs.resources"),
    "ngpus": "daskup:pbs.gpusPerNode",
    "ncpus": "daskup:pbs.cpus",
    "mem": "daskup:pbs.memory",
    "place": "daskup:pbs.exclusive",
    "walltime": "daskup:maxLifetime",
}
# With these daskup could not find the job, or its files.
_OWN_OPTIONS = ("-I", "-J", "-N", "-e", "-j", "-k", "-o", "-r", "-z")
_parse_resource = matching(r"[A-Za-z][\w-]*=[\w.@/-]+", "a resource with its value", "gpu_model=a100")


def _parse_queue(value: object) -> str:
    if "@" in (queue := parse_name(value)):
        raise BadValueError(
            f"{queue} names a server, where daskup could not find its job",
            "leave the server out, and set daskup:pbs.host to a login node whose default it is",
        )
    return queue


def _parse_resources(value: object) -> tuple[str, ...]:
    listed = (
        [f"{key}={each}" for key, each in value.items()] if isinstance(value, dict) else parse_names(value)
    )
    return tuple(_refuse_own(_parse_resource(each)) for each in listed)


def _refuse_own(resource: str) -> str:
    if setting := _SETTING_OF_RESOURCE.get(resource.partition("=")[0]):
        raise BadValueError(f"{resource} has a setting of its own", f"use {setting}")
    return resource


def _parse_directives(value: object) -> tuple[tuple[str, ...], ...]:
    return tuple(map(_parse_directive, parse_texts(value)))


def _parse_directive(text: str) -> tuple[str, ...]:
    if not (match := re.fullmatch(r"(?:#PBS +)?(-[A-Za-z]) *([^\x00-\x1f]*)", text.strip())):
        raise BadValueError(f"{text!r} is not one option of qsub", "write it like -m ae")
    option, argument = match[1], match[2]
    if len(argument) > 1 and argument[0] == argument[-1] in "'\"":
        argument = argument[1:-1]
    if option in _SETTING_OF_OPTION:
        raise BadValueError(f"{text.strip()} has a setting of its own", f"use {_SETTING_OF_OPTION[option]}")
    if option in _OWN_OPTIONS or (option == "-W" and "block=" in argument):
        raise BadValueError(f"{text.strip()} would keep daskup from following the job", "remove it")
    for resource in argument.split(",") if option == "-l" else ():
        _refuse_own(resource.strip())
    return (option, argument) if argument else (option,)


class PbsSettings(BatchSettings):
    directory: Directory = "~/.daskup/pbs"
    """Where the cluster's private folder goes. Login and compute nodes must share it."""
    queue: Annotated[str, PlainValidator(_parse_queue)] | None = None
    """As `qsub -q`. A reservation has a queue too.
    Default: the site's."""
    account: Annotated[str, PlainValidator(parse_name)] | None = None
    """As `qsub -A`.
    Default: the site's."""
    gpu_resource: Annotated[
        str, PlainValidator(matching(r"[A-Za-z][\w-]*", "a resource's name", "ngpus"))
    ] = "ngpus"
    """The site's name for a node's count of GPUs. Write `none` where nodes have GPUs without asking."""
    resources: Annotated[tuple[str, ...], PlainValidator(_parse_resources)] = ()
    """What each node must also have, such as `gpu_model=a100`."""
    directives: Annotated[tuple[tuple[str, ...], ...], PlainValidator(_parse_directives)] = ()
    """Further options for `qsub`, such as `-m ae`, `-P climate` or `-l filesystems=home:scratch`."""

    @property
    def counted_resource(self) -> str | None:
        return None if self.gpu_resource.lower() == "none" else self.gpu_resource
