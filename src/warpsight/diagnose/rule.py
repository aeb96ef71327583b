"""The shape of a rule. It is fired (a Suspect), clear (None) or unknown (it raises Missing)."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from warpsight.diagnose.facts import Facts
from warpsight.diagnose.stalls import Stalls
from warpsight.metrics import Lookup
from warpsight.metrics import names as m


class Fix(NamedTuple):
    """The remedy in the words of each kind of author. An empty one falls back to `cuda`."""

    cuda: str
    triton: str = ""
    cute: str = ""


class Suspect(NamedTuple):
    """A cause that is present. What its fix is worth is settled later, against the other units' roofs."""

    summary: str
    fix: Fix
    cost: float | None
    """The share of the time that it takes, as if nothing else were in the way."""
    relief: Mapping[str, float] = {}
    """By unit, the part of its load that remains after the fix. Other units keep all of theirs."""
    spreads: bool = False
    """The fix puts idle SMs to work."""
    place: Callable[[], Mapping[int, float]] | None = None
    """Its weight by instruction address."""
    after: tuple[str, ...] = ()
    """Causes that must be fixed first, when they take most of the time. This one is then worth what they leave."""
    explains: tuple[str, ...] = ()
    """Causes that are only its symptoms."""


class Cause(NamedTuple):
    name: str
    title: str
    meaning: str
    remedy: str
    """The usual fix, for `explain`. A finding words its own."""
    check: Callable[[Facts, Lookup], Suspect | None]
    reads: tuple[str, ...]
    """The metrics that `check` may ask for, besides those of Facts."""
    sections: tuple[str, ...]
    """The ncu sections that let it decide."""
    is_defect: bool = False
    """It is reported even when fixing it would gain nothing, because ncu will have raised the alarm."""


class Missing(Exception):
    """The report lacks these metrics, without which a rule cannot decide."""


def need(read: Lookup, name: str) -> float:
    value = read.get(name)
    if value is None:
        raise Missing(name)
    return value


def need_stalls(facts: Facts) -> Stalls:
    if facts.stalls is None:
        raise Missing(m.stall("long_scoreboard"), m.stall("barrier"), m.WARP_LATENCY)
    return facts.stalls


def need_speed_of_light(facts: Facts) -> None:
    if not facts.has_speed_of_light:
        raise Missing(*(name for name in (m.COMPUTE, m.MEMORY) if facts.lookup.peek(name) is None))


def cite_load(facts: Facts, read: Lookup, *units: str) -> float:
    """`facts.pressure` of these units, with the busiest one's metric recorded."""
    found = [load for unit in units if (load := facts.load(unit))]
    if found:
        read.get(max(found, key=facts.local_share).metric)
    return facts.pressure(*units)
