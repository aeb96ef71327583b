"""Metric names that are known to exist: the dictionary in which a typo is looked up."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache

from warpsight.errors import ReadError
from warpsight.glossary.notes import NOTES
from warpsight.metrics import KEY_METRICS
from warpsight.metrics import names as m
from warpsight.metrics.aliases import spellings
from warpsight.readers.detect import read_profile

_DEMO = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data", "demo.ncu-repz")


@cache
def known_metrics() -> frozenset[str]:
    """The names in the demo report, which has ncu's full set, and their spellings on other chips."""
    names = {*KEY_METRICS, *map(m.stall, m.STALL_REASONS), *map(m.stall_share, m.STALL_REASONS)}
    with suppress(ReadError):
        names.update(name for name in read_profile(_DEMO).launches[0].metrics.names() if ":" not in name)
    counters = {name.partition(".")[0] for name in names}
    names.update(counter for counter in NOTES if counter not in counters)
    return frozenset(spelling for name in names if "Triage" not in name for spelling in spellings(name))
