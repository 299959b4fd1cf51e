"""This machine's network interfaces."""

import psutil


def interface_of(address: str) -> str | None:
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, known in interfaces if address in (each.address for each in known)), None)
