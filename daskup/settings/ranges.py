"""The address ranges that may reach a cluster."""

import ipaddress
from collections.abc import Iterable
from typing import Annotated

from pydantic import PlainValidator

from daskup.settings.values import BadValueError, parse_names


def _parse_cidrs(value: object) -> tuple[str, ...]:
    ranges = []
    for text in parse_names(value):
        try:
            network = ipaddress.IPv4Network(text, strict=False)
        except ValueError:
            raise BadValueError(f"{text!r} is not an IPv4 range", "write it like 203.0.113.0/24") from None
        address = text.partition("/")[0]
        if address != str(network.network_address):
            fix = f"write {network} for the whole range, or {address}/32 for the one address"
            raise BadValueError(f"{text} is neither a range nor one address", fix)
        ranges.append(str(network))
    return tuple(dict.fromkeys(ranges))


def cover_much_of_the_internet(cidrs: Iterable[str]) -> bool:
    # Counted together, since two halves are the whole internet too.
    networks = ipaddress.collapse_addresses(map(ipaddress.IPv4Network, cidrs))
    return sum(network.num_addresses for network in networks) >= 2**30


Cidrs = Annotated[tuple[str, ...], PlainValidator(_parse_cidrs)]
