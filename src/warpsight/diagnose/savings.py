"""What a fix is worth: its own cost, cut off where another unit reaches its roof."""

from __future__ import annotations

from typing import NamedTuple

from warpsight.diagnose.facts import Facts
from warpsight.diagnose.results import Load
from warpsight.diagnose.rule import Suspect

ROOF = 0.85
"""The share of a unit's peak that a well-tuned kernel reaches; see landings.py."""


class Estimate(NamedTuple):
    saving: float | None
    next_limit: str | None = None
    limit: Load | None = None


def busy_part(pressure: float) -> float:
    """The share of the time that a unit under this pressure accounts for."""
    return min(pressure / ROOF, 1.0)


def estimate(facts: Facts, suspect: Suspect) -> Estimate:
    """Without the speed-of-light metrics no roof is known, and so no saving."""
    if suspect.cost is None or not facts.has_speed_of_light:
        return Estimate(None)

    def time_needed(load: Load) -> float:
        now = facts.local_share(load)
        after = (load.share if suspect.spreads else now) * suspect.relief.get(load.unit, 1.0)
        return after / max(ROOF, now)

    limit = max(facts.loads, key=time_needed)
    floor, rest = min(max(time_needed(limit), 0.0), 1.0), 1 - min(max(suspect.cost, 0.0), 1.0)
    saving = (1 - max(floor, rest)) * (1 - facts.launch_cost)
    if facts.launch_cost > max(floor, rest):
        return Estimate(saving, "the cost of a launch")
    # A unit that would still have plenty of room is not what stops the kernel.
    if floor < 0.7 * rest:
        return Estimate(saving, "latency")
    is_same = limit is facts.loads[0] and limit.unit in suspect.relief and suspect.relief[limit.unit] < 0.9
    return Estimate(saving, f"{limit.label} again" if is_same else limit.label, limit)


def headroom(facts: Facts) -> float | None:
    """The saving if the busiest unit reached its roof with the same work."""
    if not facts.has_speed_of_light:
        return None
    return (1 - busy_part(facts.loads[0].share)) * (1 - facts.launch_cost)
