"""Parses single values as people write them. Pulumi passes top-level numbers and booleans as text."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import PlainValidator

NEVER = math.inf
# As the value of `spot`: on-demand machines stand in where there are no spot ones.
PREFER = "prefer"
_MOST_CHOICES = 5
T = TypeVar("T")
# Pulumi's mark for another resource's output that a preview does not know yet.
UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"

_NUMBER = r"([0-9]{1,20}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})"
_BYTES_PER_UNIT = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_SECONDS_PER_UNIT = {
    name: seconds
    for seconds, names in (
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
    )
    for name in names.split()
}
_SIZE_FIX = "write a size with its unit, such as 14GB or 12GiB, or a share below 1, such as 0.8"


class BadValueError(ValueError):
    def __init__(self, what: str, fix: str) -> None:
        super().__init__(what)
        self.what = what
        self.fix = fix


def _folded(value: object) -> str:
    return str(value).strip().lower()


def parse_size(value: object) -> int | float:
    """Return bytes as an int, or a share of the memory as a float."""
    match = re.fullmatch(rf"{_NUMBER}\s*([a-z]*|%)", _folded(value))
    if not match or (match[2] not in ("", "%") and match[2] not in _BYTES_PER_UNIT):
        raise BadValueError(f"{value!r} is not a size", _SIZE_FIX)
    number, unit = Fraction(match[1]), match[2]
    if unit in _BYTES_PER_UNIT:
        size = int(number * _BYTES_PER_UNIT[unit])
        if size < 10**6:
            raise BadValueError(f"{value!r} is less than 1MB", _SIZE_FIX)
        return size
    share = float(number / 100 if unit else number)
    if share >= 1 and not unit:
        # Dask-CUDA would read 14 as 14 bytes, and Pulumi turns 1.0 into 1.
        raise BadValueError(f"{value} has no unit", _SIZE_FIX)
    if not 0 < share < 1:
        raise BadValueError(f"{value} is not a share between nothing and everything", _SIZE_FIX)
    return share


def parse_limit(value: object) -> int | float | None:
    """Return a size, 0 for no limit, or None for the default."""
    if _folded(value) in ("auto", "default"):
        return None
    return 0 if _folded(value) in ("0", "none") else parse_size(value)


def parse_disk_size(value: object) -> int:
    """Return the size in GiB, rounded up."""
    size = parse_size(value)
    if isinstance(size, float) or not 8 * 2**30 <= size <= 16 * 2**40:
        raise BadValueError(f"{value!r} is not a disk's size", "write a size from 8GiB to 16TiB")
    return -(-size // 2**30)


def format_size(size: int | float) -> str:
    return f"{size:.0%}" if isinstance(size, float) else f"{size / 2**30:.1f}GiB"


def parse_duration(value: object) -> float:
    """Return seconds, or NEVER."""
    text = _folded(value)
    if text == "never":
        return NEVER
    fix = "write a duration such as 90s, 30m, 1h30m or 2d, or never"
    part = rf"{_NUMBER}\s*([a-z]+)\s*"
    parts = re.findall(part, text) if re.fullmatch(f"(?:{part})+", text) else []
    if not parts or any(unit not in _SECONDS_PER_UNIT for _, unit in parts):
        raise BadValueError(f"{value!r} is not a duration", fix)
    seconds = float(sum(Fraction(number) * _SECONDS_PER_UNIT[unit] for number, unit in parts))
    if seconds < 1:
        raise BadValueError(f"{value!r} is less than a second", fix)
    return seconds


def parse_flag(value: object) -> bool:
    if _folded(value) not in ("true", "yes", "on", "false", "no", "off"):
        raise BadValueError(f"{value!r} is neither true nor false", "write true or false")
    return _folded(value) in ("true", "yes", "on")


def parse_spot(value: object) -> bool | str:
    if _folded(value) == PREFER:
        return PREFER
    try:
        return parse_flag(value)
    except BadValueError:
        raise BadValueError(f"{value!r} is not true, false or {PREFER}", "write one of them") from None


def parse_choices(parse: Callable[[object], T]) -> Callable[[object], tuple[T, ...]]:
    """One value, or several in order of preference."""

    def parse_all(value: object) -> tuple[T, ...]:
        names = parse_names(value) if isinstance(value, str | list | tuple) else [value]
        if not 0 < len(found := tuple(dict.fromkeys(map(parse, names)))) <= _MOST_CHOICES:
            raise BadValueError(f"has {len(found)} entries", f"write 1 to {_MOST_CHOICES}")
        return found

    return parse_all


def parse_text(value: object) -> str:
    if not isinstance(value, str):
        raise BadValueError(f"{value!r} is not text", "write one value, in quotes")
    if not value.strip() or "\0" in value:
        raise BadValueError("is empty or holds a NUL character", "give it a value, or remove it")
    return value


def parse_texts(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        value = [value]
    if not isinstance(value, list | tuple):
        raise BadValueError(f"{value!r} is not a list", "write a list, such as [one, two]")
    return tuple(map(parse_text, value))


def parse_names(value: object) -> tuple[str, ...]:
    """Accept a list, or names separated by commas as Dask-CUDA takes them."""
    return tuple(parse_text(name).strip() for text in parse_texts(value) for name in text.split(","))


def parse_folder(value: object) -> str:
    folder = parse_text(value)
    if not folder.startswith("/"):
        raise BadValueError(f"{folder!r} is not an absolute path", "write the whole path, from /")
    return folder


def matching(pattern: str, kind: str, example: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if not isinstance(value, str) or not re.fullmatch(pattern, value.strip()):
            raise BadValueError(f"{value!r} is not {kind}", f"write it like {example}")
        return value.strip()

    return parse


def parse_packages(value: object) -> tuple[str, ...]:
    packages = tuple(
        map(matching(r"[^\s-][^\n\r]*", "a pip requirement", "xgboost==3.0.0"), parse_texts(value))
    )
    for each in packages:
        _check_requirement(each)
    if len("\n".join(packages).encode()) > 4000:
        raise BadValueError(
            "is longer than 4,000 characters", "build an image with them, and name it in daskup:image"
        )
    return packages


def _check_requirement(text: str) -> None:
    place = text
    if not re.match(r"[\w+]+://", text):
        with suppress(InvalidRequirement):
            if not (place := Requirement(text).url or "") and not text.endswith((".whl", ".tar.gz", ".zip")):
                return
    if re.match(r"(?!file:)[\w+]+://", place):
        return
    if re.search(r"/|^\.|\.(whl|tar\.gz|zip)\b", text):
        raise BadValueError(
            f"{text!r} is a path, which the nodes do not have",
            "give it to a job with `daskup run --with`, or serve it from daskup:packageIndex",
        )
    raise BadValueError(f"{text!r} is not a pip requirement", "write it like xgboost==3.0.0")


def parse_dollars(value: object) -> float:
    text = _folded(f"{value:f}" if isinstance(value, float) else value)
    match = re.fullmatch(rf"\$?\s*{_NUMBER}\s*(usd)?", text)
    if not match or not float(match[1]):
        raise BadValueError(f"{value!r} is not a sum above 0", "write US dollars like 5 or 0.75")
    return float(match[1])


def parse_index_url(value: object) -> str:
    """The message leaves the value out, since it may hold a password."""
    if not isinstance(value, str) or not re.fullmatch(r"https?://[!-~]{1,4000}", value.strip()):
        raise BadValueError(
            "is not an index's URL",
            "write it like https://USER:PASSWORD@packages.example.com/simple, with the password URL-encoded",
        )
    return value.strip()


@dataclass(frozen=True)
class WholeNumber:
    least: int
    most: int

    def __call__(self, value: object) -> int:
        fix = f"write a whole number from {self.least} to {self.most}"
        if not re.fullmatch(r"[+-]?[0-9]{1,20}", _folded(value)):
            raise BadValueError(f"{value!r} is not a whole number", fix)
        number = int(_folded(value))
        if not self.least <= number <= self.most:
            raise BadValueError(f"{number} is {'negative' if number < 0 else 'out of range'}", fix)
        return number


class OneOf:
    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def __call__(self, value: object) -> str:
        if _folded(value) not in self.choices:
            raise BadValueError(f"{value!r} is not known", f"write one of: {', '.join(self.choices)}")
        return _folded(value)


parse_image = matching(r"[a-z0-9][\w./:@-]{0,500}", "an image's name", "team/rapids:26.10")

Size = Annotated[int | float, PlainValidator(parse_size)]
Limit = Annotated[int | float | None, PlainValidator(parse_limit)]
DiskGiB = Annotated[int, PlainValidator(parse_disk_size)]
Duration = Annotated[float, PlainValidator(parse_duration)]
Flag = Annotated[bool, PlainValidator(parse_flag)]
Spot = Annotated[bool | str, PlainValidator(parse_spot)]
Text = Annotated[str, PlainValidator(parse_text)]
Packages = Annotated[tuple[str, ...], PlainValidator(parse_packages)]
Dollars = Annotated[float, PlainValidator(parse_dollars)]
IndexUrl = Annotated[str, PlainValidator(parse_index_url)]
Image = Annotated[str, PlainValidator(parse_image)]
Names = Annotated[tuple[str, ...], PlainValidator(parse_names)]
Folder = Annotated[str, PlainValidator(parse_folder)]
Count = Annotated[int, PlainValidator(WholeNumber(0, 10_000))]
