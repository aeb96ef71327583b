"""How many warps an SM could hold and did hold, and which resource set the limit."""

from __future__ import annotations

from typing import NamedTuple

from warpsight.metrics import Lookup
from warpsight.metrics import names as m
from warpsight.panels.reading import Reading, absent, read

# By the ending of ncu's metric: our name for the resource, and what the kernel asks of it.
_RESOURCES = {
    "registers": ("registers", "a thread", m.REGISTERS),
    "shared_mem": ("shared memory", "a block", "launch__shared_mem_per_block_allocated"),
    "warps": ("warp slots", "threads a block", m.BLOCK_SIZE),
    "barriers": ("barriers", "a block", "launch__barrier_count"),
    "blocks": ("block slots", "", None),
}


class Limit(NamedTuple):
    """How many blocks one resource lets an SM hold."""

    resource: str
    blocks: Reading
    demand: Reading | None
    binding: bool


class Occupancy(NamedTuple):
    theoretical: Reading
    achieved: Reading
    theoretical_warps: Reading
    achieved_warps: Reading
    limits: tuple[Limit, ...]
    limiters: tuple[str, ...]
    """The resources that allow the fewest blocks; empty when the report does not say."""
    missing: tuple[str, ...]


def occupancy(lookup: Lookup) -> Occupancy:
    allowed = {key: read(lookup, "Blocks an SM", f"launch__occupancy_limit_{key}", "") for key in _RESOURCES}
    # With one limit missing, the smallest of the others need not be the limiter. Barriers were added late, and a
    # kernel without shared memory has no number for it in the oldest reports.
    recorded = lookup.launch.metrics.names()
    whole = all(one.metric in recorded for key, one in allowed.items() if key != "barriers")
    fewest = min((one.value for one in allowed.values() if one.value is not None), default=None) if whole else None
    limits = tuple(
        Limit(resource, allowed[key], read(lookup, per, demand) if demand else None, allowed[key].value == fewest)
        for key, (resource, per, demand) in _RESOURCES.items()
        if allowed[key].value is not None
    )
    return Occupancy(
        theoretical=read(lookup, "Theoretical", m.THEORETICAL_OCCUPANCY),
        achieved=read(lookup, "Achieved", m.OCCUPANCY),
        theoretical_warps=read(lookup, "Warps an SM, theoretical", "sm__maximum_warps_avg_per_active_cycle", ""),
        achieved_warps=read(lookup, "Warps an SM, achieved", "sm__warps_active.avg.per_cycle_active", ""),
        limits=limits,
        limiters=tuple(limit.resource for limit in limits if limit.binding),
        missing=absent(Occupancy=lookup.peek(m.OCCUPANCY) if whole else None),
    )
