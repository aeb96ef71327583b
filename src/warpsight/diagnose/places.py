"""Weights by instruction address, from which a finding's lines are found."""

from __future__ import annotations

from collections import defaultdict

from warpsight.metrics import Lookup
from warpsight.metrics.names import stall_samples

EXECUTED = "inst_executed"


def by_address(read: Lookup, name: str) -> dict[int, float]:
    """A per-instruction metric; empty where the report has only its total."""
    found = read.instances(name)
    if not found or len(found.ids) != len(found.values):
        return {}
    pairs = zip(found.ids, found.values, strict=True)
    return {at: value for at, value in pairs if value and isinstance(at, int) and isinstance(value, (int, float))}


def excess(read: Lookup, actual: str, ideal: str, scale: float = 1.0) -> dict[int, float]:
    """`actual` less `scale` times `ideal`."""
    needed = by_address(read, ideal)
    return {at: value - scale * needed.get(at, 0) for at, value in by_address(read, actual).items()}


def stalled(read: Lookup, *reasons: str) -> dict[int, float]:
    weights: dict[int, float] = defaultdict(float)
    for reason in reasons:
        for at, samples in by_address(read, stall_samples(reason)).items():
            weights[at] += samples
    return weights
