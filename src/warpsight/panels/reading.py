"""The labelled number that panels are made of."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from warpsight.metrics import Lookup, unit_of


class Reading(NamedTuple):
    """A number in base units (percentages run to 100), or None, with the metric that it is or comes from."""

    label: str
    value: float | None
    unit: str
    metric: str


def read(lookup: Lookup, label: str, name: str, unit: str | None = None) -> Reading:
    """The metric under the name that the report has for it. `unit` replaces ncu's where that would mislead."""
    metric = lookup.metric(name)
    return Reading(label, lookup.peek(name), unit_of(name) if unit is None else unit, metric.name if metric else name)


def ranked(readings: Iterable[Reading]) -> tuple[Reading, ...]:
    """Those that have a value, largest first."""
    return tuple(sorted((one for one in readings if one.value is not None), key=lambda one: -(one.value or 0)))


def ratio(part: float | None, whole: float | None, scale: float = 1) -> float | None:
    return scale * part / whole if part is not None and whole else None


def absent(**witnesses: object) -> tuple[str, ...]:
    """The ncu sections, given as keywords, whose witness is None."""
    return tuple(section for section, witness in witnesses.items() if witness is None)
