"""Turns raw config into settings, and finds every mistake in one pass."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import ValidationError

from daskup.errors import Problem
from daskup.settings.conflicts import conflicts, doubts
from daskup.settings.model import Settings
from daskup.settings.section import Section, config_path, fold, sections_of
from daskup.settings.suggestions import fix_for_unknown
from daskup.settings.values import BadValueError

SectionT = TypeVar("SectionT", bound=Section)


@dataclass
class Findings:
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unreadable: set[str] = field(default_factory=set)

    def add(self, problems: Iterable[Problem]) -> None:
        """Skip problems that involve an unreadable setting, since its default is not what the user wrote."""
        self.problems += [
            each for each in problems if self.unreadable.isdisjoint((each.path, *each.rests_on))
        ]

    def reject(self, path: str, what: str, fix: str) -> None:
        self.problems.append(Problem(path, what, fix))
        self.unreadable.add(path)


def parse_settings(raw: Mapping[str, Any]) -> tuple[Settings, Findings]:
    """Return whatever was readable even if there are problems, so that a target can go on checking."""
    findings = Findings()
    settings = _parse_section(Settings, raw, (), findings)
    findings.add(conflicts(settings))
    findings.warnings += doubts(settings)
    return settings, findings


def _parse_section(
    model: type[SectionT], raw: Mapping[str, Any], above: tuple[str, ...], findings: Findings
) -> SectionT:
    fields = {fold(name): name for name in model.model_fields}
    sections = sections_of(model)
    spellings: dict[str, str] = {}
    values: dict[str, Any] = {}
    for key, value in raw.items():
        name = fields.get(fold(str(key)))
        if name is None:
            written = config_path(*above) + (f".{key}" if above else str(key))
            findings.reject(written, "is not a setting", fix_for_unknown(str(key), model, above))
            continue
        path = config_path(*above, name)
        if spellings.setdefault(name, key) != key:
            findings.reject(path, f"is given twice, as {spellings[name]} and {key}", "keep one of them")
        elif value is None or (value == "" and not above):  # Pulumi sends an empty top-level key as "".
            continue
        elif name in sections and isinstance(value, Mapping):
            values[name] = _parse_section(sections[name], value, (*above, name), findings)
        elif name in sections:
            findings.reject(path, "is not a map", "write one indented `name: value` line for each option")
        else:
            try:
                values[name] = getattr(model.model_validate({name: value}), name)
            except ValidationError as error:
                cause = error.errors()[0]["ctx"]["error"]
                assert isinstance(cause, BadValueError)
                findings.reject(path, cause.what, cause.fix)
    return model.model_construct(**values)
