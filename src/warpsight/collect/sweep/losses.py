"""Why a configuration is slower than the winner."""

from __future__ import annotations

from collections.abc import Iterator

from warpsight.collect.sweep.rows import DRAM_BYTES, L2_BYTES, Row
from warpsight.metrics import names as m
from warpsight.wording import figure, percent, quantity

_TIE = 0.01
"""Gaps under this are noise, whatever the spread: ncu's own passes differ by as much."""
_EXPLAINS = 0.25
"""The share of the gap that a finding must account for."""
_MORE_WORK = 1.25
_LESS_BUSY = 0.85
_WORK = ((DRAM_BYTES, "DRAM traffic"), (L2_BYTES, "L2 traffic"), (m.INSTRUCTIONS, "instructions"))
_LEVELS = ((m.SM_ACTIVE, "SMs active"), (m.TENSOR_ACTIVE, "tensor pipe active"), (m.OCCUPANCY, "occupancy"))
_BOUND_WORK = {"dram": DRAM_BYTES, "l2": L2_BYTES, "compute": m.INSTRUCTIONS}


def ties(row: Row, winner: Row) -> bool:
    """Whether the repeats cannot tell the two apart."""
    overlap = min(row.durations_ns) <= max(winner.durations_ns)
    return overlap or (row.duration_ns or 0) < (1 + _TIE) * (winner.duration_ns or 0)


def why_slower(row: Row, winner: Row) -> str:
    """The causes that cost it more than they cost the winner; then the work it adds, and what it leaves idle."""
    if ties(row, winner):
        return "within the spread of the winner"
    reasons = [*_causes(row, winner)][:2]
    if (row.kernels or 0) > (winner.kernels or 0):
        reasons.insert(0, f"{row.kernels} launches against {winner.kernels}")
    reasons += [*_work(row, winner)][:1] + [*_levels(row, winner)][:1]
    if reasons:
        return "; ".join(reasons[:3])
    if row.bound != winner.bound and "unknown" not in (row.bound, winner.bound):
        return f"its bound is {row.bound}, the winner's {winner.bound}"
    return "no single cause stands out in these metrics"


def _causes(row: Row, winner: Row) -> Iterator[str]:
    from warpsight.diagnose import CAUSES

    gap = (row.duration_ns or 0) - (winner.duration_ns or 0)
    shared = {one.cause: (one.saving or 0) * (winner.kernel_ns or 0) for one in winner.findings}
    for finding in row.findings:
        if (finding.saving or 0) * (row.kernel_ns or 0) - shared.get(finding.cause, 0) >= _EXPLAINS * gap:
            title = CAUSES[finding.cause].title if finding.cause in CAUSES else finding.cause.replace("_", " ")
            title = title if title[1:2].isupper() else title[0].lower() + title[1:]
            yield f"{title} ({percent(finding.saving)} of its time)"


def _work(row: Row, winner: Row) -> Iterator[str]:
    """The work that its bound points at comes first, then the largest growth."""
    grown = []
    for name, noun in _WORK:
        own, best = row.metrics.get(name), winner.metrics.get(name)
        if own and best and own / best >= _MORE_WORK:
            grown.append((name == _BOUND_WORK.get(row.bound or ""), own / best, noun))
    return (f"{figure(round(ratio, 1))}× the {noun}" for _, ratio, noun in sorted(grown, reverse=True))


def _levels(row: Row, winner: Row) -> Iterator[str]:
    for name, label in _LEVELS:
        own, best = row.metrics.get(name), winner.metrics.get(name)
        if own is not None and best is not None and best >= 10 and own <= _LESS_BUSY * best:
            yield f"{label} {quantity(round(own), '%')} against {quantity(round(best), '%')}"
