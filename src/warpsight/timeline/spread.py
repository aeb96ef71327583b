"""How far the SMs differ, from the minimum, mean and maximum that ncu keeps over all of them."""

from __future__ import annotations

from typing import NamedTuple

from warpsight.metrics import Lookup
from warpsight.metrics.names import CYCLES
from warpsight.wording import percent

_ACTIVE = "sm__cycles_active"
_COUNTERS = {
    _ACTIVE: "Active cycles per SM",
    "sm__inst_executed": "Instructions per SM",
    "smsp__cycles_active": "Active cycles per scheduler",
    "smsp__inst_executed": "Instructions per scheduler",
}
_EVEN = 0.05
HOW_TO_RECORD_SPREAD = f"With any ncu, --metrics {_ACTIVE},smsp__inst_executed gives the spread between SMs."


class Spread(NamedTuple):
    """The `.min`, `.avg` and `.max` of one counter; None for those that were not collected."""

    label: str
    metric: str
    min: float | None
    avg: float | None
    max: float | None


def spreads(lookup: Lookup) -> tuple[Spread, ...]:
    found = (
        Spread(label, name, *(lookup.peek(f"{name}.{part}") for part in ("min", "avg", "max")))
        for name, label in _COUNTERS.items()
    )
    return tuple(one for one in found if one.min is not None or one.max is not None)


def spread_sentence(lookup: Lookup) -> str | None:
    """What the active cycles say about the balance. They cannot say which SMs, or when."""
    least, mean, most = (lookup.peek(f"{_ACTIVE}.{part}") for part in ("min", "avg", "max"))
    if mean is None:
        return None
    if not most:
        elapsed = lookup.peek(CYCLES)
        return f"The average SM held a warp for {percent(min(mean / elapsed, 1))} of the launch." if elapsed else None
    saving = 1 - mean / most
    if saving < _EVEN:
        return f"The work is even: the average SM was active {percent(mean / most)} as long as the busiest."
    return (
        f"The average SM was active {percent(mean / most)} as long as the busiest"
        f"{', and at least one ran nothing' if least == 0 else ''}. Even work would save up to {percent(saving)}."
    )
