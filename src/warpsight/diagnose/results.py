"""What a diagnosis says."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from warpsight.model import Evidence, LaunchRecord, Location, Result

Bound = Literal["compute", "dram", "l2", "l1", "latency", "underfilled", "balanced", "unknown"]

WORTHWHILE = 0.05
"""A smaller saving is lost in the spread between runs."""


class Finding(NamedTuple):
    """One root cause."""

    cause: str
    saving: float | None
    """The share of the launch's time that the fix should remove, 0 to 1. Savings of different findings overlap."""
    title: str
    summary: str
    fix: str
    evidence: tuple[Evidence, ...]
    where: tuple[Location, ...]
    """Hottest first."""
    next_limit: str | None
    """What will bound the kernel after the fix."""

    @property
    def worthwhile(self) -> bool:
        return self.saving is None or self.saving >= WORTHWHILE


class Unknown(NamedTuple):
    """A cause that could be neither found nor ruled out."""

    cause: str
    title: str
    missing: tuple[str, ...]
    sections: tuple[str, ...]
    """The ncu sections that collect them."""


class Load(NamedTuple):
    """How busy one unit of the GPU was."""

    unit: str
    label: str
    side: Bound
    """The bound that it counts towards."""
    share: float
    """Of its peak, over the whole launch."""
    metric: str


class RooflinePoint(NamedTuple):
    """The work done in one precision."""

    precision: str
    """`fp64`, `fp32`, `fp16`, or `tensor` and the operands' type."""
    flops_per_s: float
    peak_flops_per_s: float | None
    intensity: float | None
    """FLOP per byte of DRAM traffic."""
    roof_flops_per_s: float | None
    """The lower of the peak and what DRAM can feed at this intensity."""


class Roofline(NamedTuple):
    """Points come busiest first. Peaks are at the clocks that the launch ran at."""

    points: tuple[RooflinePoint, ...]
    dram_bytes_per_s: float | None
    peak_dram_bytes_per_s: float | None
    evidence: tuple[Evidence, ...]


class Landing(NamedTuple):
    """Where a known good kernel lands on the same unit."""

    kernel: str
    share: float
    gpu: str


class Prediction(NamedTuple):
    """An expectation set against the measurement."""

    expected: str
    confirmed: bool | None
    """None when the report cannot tell."""
    summary: str
    reasons: tuple[str, ...]
    """What accounts for the gap."""
    ideal_ns: float | None
    evidence: tuple[Evidence, ...]


@dataclass(frozen=True)
class Diagnosis(Result):
    """Why one launch takes as long as it does."""

    view = "diagnosis"

    index: int
    name: str
    duration_ns: float | None
    bound: Bound
    headline: str
    at_roof: bool
    """A unit is saturated and nothing found would relieve it: time to stop."""
    has_failed: bool
    """The launch or its replay failed, so there is no verdict."""
    is_short: bool
    """Most of the time is the fixed cost of a launch."""
    bank_conflicts: str
    """`real`, `arbitration`, `none` or `undetermined`."""
    findings: tuple[Finding, ...]
    """Best first."""
    levers: tuple[str, ...]
    """What is left to try when no finding is worthwhile."""
    headroom: float | None
    """The most that tuning could save without less work for the busiest unit, 0 to 1."""
    loads: tuple[Load, ...]
    """Busiest first."""
    roofline: Roofline | None
    landings: tuple[Landing, ...]
    unknowns: tuple[Unknown, ...]
    next_command: str | None
    """The ncu command that would settle the unknowns."""
    caveats: tuple[str, ...]
    """Reasons to doubt the data."""
    notes: tuple[str, ...]
    """What looks like a fault and is not, what only the author can judge, and how to get source lines."""
    prediction: Prediction | None
    launch: LaunchRecord = field(repr=False, compare=False)

    @property
    def top(self) -> Finding | None:
        """The best finding, if it is worth fixing."""
        return self.findings[0] if self.findings and self.findings[0].worthwhile else None


class Group(NamedTuple):
    """The repeats of one kernel with one launch shape."""

    label: str
    launches: tuple[int, ...]
    """Positions in `Analysis.launches`."""
    invocations: int
    total_ns: float | None
    share: float | None
    """Of the time of all launches."""
    savable_ns: float | None
    is_ceiling: bool
    """`savable_ns` is the distance to the roof rather than a finding's worth: the report is too thin to say more."""
    typical: int
    """The position of the launch that speaks for the group."""


@dataclass(frozen=True)
class Analysis(Result):
    """Every launch's diagnosis in file order, and the groups ranked by the time that can be saved."""

    view = "analysis"

    launches: tuple[Diagnosis, ...]
    groups: tuple[Group, ...]
    total_ns: float | None
    warnings: tuple[str, ...] = ()
