"""The kinds of setting that the targets reached through a shell share."""

from typing import Annotated

from pydantic import PlainValidator

from daskup.settings.values import UNKNOWN, matching, parse_texts

# It may be another resource's output, which a preview does not know.
parse_host = matching(rf"\w[\w.@%:/\[\]-]*|{UNKNOWN}", "a host for ssh", "me@login1")
Host = Annotated[str, PlainValidator(parse_host)]
# Slurm would expand a % or a backslash in the path of the job's output, and PYTHONPATH splits at a colon.
Directory = Annotated[
    str, PlainValidator(matching(r"(/|~/)[^\x00-\x1f%\\:]*", "a path without %, \\ or :", "/scratch/me"))
]
Setup = Annotated[tuple[str, ...], PlainValidator(parse_texts)]
Interface = Annotated[str, PlainValidator(matching(r"\w[\w.:@-]*", "a network interface", "ib0"))]
