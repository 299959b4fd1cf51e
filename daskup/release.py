"""The RAPIDS release, read from the one place that pins it: the package's own requirements."""

import re
from importlib import metadata


def pinned(distribution: str) -> str:
    """Such as 26.10 for dask-cuda."""
    pattern = rf"{re.escape(distribution)}(?:\[\w+\])?==([0-9]+(?:\.[0-9]+)*)"
    return next(match[1] for each in metadata.requires("daskup") or [] if (match := re.match(pattern, each)))


def requirement(distribution: str) -> str:
    """Such as gcsfs==2026.12.*"""
    pins = (each.partition(";")[0].strip() for each in metadata.requires("daskup") or [])
    return next(each for each in pins if each.startswith(f"{distribution}=="))


def default_image() -> str:
    # CUDA 12 runs on every driver and GPU that CUDA 13 does, and on older ones.
    return f"rapidsai/base:{pinned('dask-cuda')}-cuda12-py3.13"


def default_image_versions() -> dict[str, str]:
    return {"dask": pinned("dask"), "cudf": pinned("dask-cuda")}


def requirements_of(extra: str | None) -> list[str]:
    """Those that the extra adds, or for None daskup's own."""
    listed = (each.partition(";") for each in metadata.requires("daskup") or [])
    condition = rf"\s*extra == ['\"]{extra}['\"]" if extra else ""
    return [pin.strip() for pin, _, marker in listed if re.fullmatch(condition, marker)]
