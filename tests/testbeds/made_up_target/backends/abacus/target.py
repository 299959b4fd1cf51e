from daskup.backends.target import Target
from daskup.errors import Problem
from daskup.settings.common import CommonSettings
from daskup.settings.section import Section
from daskup.settings.values import Count


class AbacusSettings(Section):
    rods: Count = 13


class AbacusStack(CommonSettings):
    abacus: AbacusSettings = AbacusSettings()


def conflicts(settings):
    if (settings.workers or 0) > settings.abacus.rods:
        yield Problem("daskup:workers", "is above the number of rods", "lower it")


TARGET = Target(
    backend="daskup.backends.abacus.backend:AbacusBackend",
    settings=AbacusStack,
    conflicts=conflicts,
    extra="beads",
    start_minutes=7,
)
