"""What a cluster costs, as far as its target knows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Billing:
    # In US dollars, for the running machines at the list price.
    hourly: float | None = None
    # What bills from `up` to `destroy`, running or not.
    standing: str = ""
