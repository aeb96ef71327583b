"""What a comparison and a gate say."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from warpsight.diagnose import Diagnosis
from warpsight.model import Result


@dataclass(frozen=True)
class Side:
    """One kernel of one run. `index` is its typical launch."""

    file: str
    index: int
    name: str
    label: str
    launches: int
    duration_ns: float | None
    spread: float | None


class Change(NamedTuple):
    """One metric on both sides."""

    label: str
    metric: str
    base: float | None
    other: float | None
    unit: str


class Claim(NamedTuple):
    """A statement about the difference, with the metrics that show it."""

    text: str
    evidence: tuple[Change, ...]


@dataclass(frozen=True)
class Pair:
    """A kernel against its baseline."""

    base: Side
    other: Side
    speedup: float | None
    """The baseline's duration over the other's."""
    explanation: str
    resolved: tuple[str, ...]
    """Causes that are gone, or now cost under a fifth of the time that they did."""
    introduced: tuple[str, ...]
    claims: tuple[Claim, ...]
    changes: tuple[Change, ...]
    rules_gone: tuple[str, ...]
    """The titles of NVIDIA's rule results that only the baseline has."""
    rules_new: tuple[str, ...]
    caveats: tuple[str, ...]
    before: Diagnosis = field(repr=False)
    after: Diagnosis = field(repr=False)


@dataclass(frozen=True)
class Comparison(Result):
    """Each matched kernel against its baseline, and the kernels that found no partner."""

    view = "comparison"

    pairs: tuple[Pair, ...]
    unmatched: tuple[Side, ...]


class Outcome(NamedTuple):
    """One condition on one kernel."""

    kernel: str
    condition: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Gate(Result):
    """Whether every condition held. It is true only when they did."""

    view = "gate"

    passed: bool
    outcomes: tuple[Outcome, ...]
    caveats: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.passed
