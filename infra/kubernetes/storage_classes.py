"""Checks that a claim could get a volume."""

from collections.abc import Iterator
from contextlib import suppress

from daskup.backends.kubernetes.api import Api, ApiError
from daskup.errors import Problem

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def missing_class(api: Api, named: str | None, path: str, use: str, other_fix: str = "") -> Iterator[Problem]:
    with suppress(ApiError):  # Many users may not list classes.
        classes = [each["metadata"] for each in api.items("/apis/storage.k8s.io/v1/storageclasses")]
        known = [each["name"] for each in classes]
        fix = (f"write one of: {', '.join(known)}" if known else "install a volume provisioner") + other_fix
        has_default = any(each.get("annotations", {}).get(_DEFAULT_CLASS) == "true" for each in classes)
        if named and named not in known:
            yield Problem(path, f"{named} does not exist", fix)
        elif not (named or has_default):
            yield Problem(path, f"is needed for {use}, as this Kubernetes has no default class", fix)
