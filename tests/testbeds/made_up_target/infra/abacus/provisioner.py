from types import SimpleNamespace


def preflight(settings, findings, opts):
    return SimpleNamespace(describe=lambda: f"An abacus of {settings.abacus.rods} rods.")
