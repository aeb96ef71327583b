"""What the warp schedulers had to choose from, and what the warps were waiting for."""

from __future__ import annotations

from typing import NamedTuple

from warpsight.metrics import Lookup
from warpsight.metrics import names as m
from warpsight.panels.reading import Reading, absent, ratio, read

# Every chip since Volta has at least this many warp states. Fewer were picked by hand, and their sum is no total.
_ALL_STATES = 17


class Stall(NamedTuple):
    """One warp state. `selected` (issuing) and `not_selected` (ready) are among them, so the shares add up to 100."""

    reason: str
    share: float | None
    """Percent of all warp time."""
    cycles: float | None
    """Cycles in this state for each instruction issued."""
    metric: str


class Scheduler(NamedTuple):
    active_warps: Reading
    eligible_warps: Reading
    issuing: Reading
    cycles_per_instruction: Reading
    stalls: tuple[Stall, ...]
    """Largest first."""
    sampled: bool
    """The shares come from warp samples, as the counters were not collected."""
    missing: tuple[str, ...]


def scheduler(lookup: Lookup) -> Scheduler:
    counted = _counted(lookup)
    stalls = counted or _sampled(lookup)
    eligible = read(lookup, "Warps ready to issue", "smsp__warps_eligible.avg.per_cycle_active", "")
    return Scheduler(
        active_warps=read(lookup, "Warps a scheduler", "smsp__warps_active.avg.per_cycle_active", ""),
        eligible_warps=eligible,
        issuing=read(lookup, "Active cycles with an issue", m.ISSUE_ACTIVE),
        cycles_per_instruction=read(lookup, "Warp cycles an instruction", m.WARP_LATENCY, ""),
        stalls=tuple(sorted(stalls, key=lambda one: (-(one.share or 0), -(one.cycles or 0)))),
        sampled=bool(stalls) and not counted,
        missing=absent(SchedulerStats=eligible.value, WarpStateStats=counted or None),
    )


def _counted(lookup: Lookup) -> list[Stall]:
    cycles = {reason: lookup.peek(m.stall(reason)) for reason in m.STALL_REASONS}
    known = [value for value in cycles.values() if value is not None]
    total = lookup.peek(m.WARP_LATENCY) or (sum(known) if len(known) >= _ALL_STATES else None)
    stalls = []
    for reason, value in cycles.items():
        if value is not None:
            stalls.append(Stall(reason, ratio(value, total, 100), value, m.stall(reason)))
        elif (share := lookup.peek(name := m.stall_share(reason))) is not None:
            stalls.append(Stall(reason, share, None, name))
    return stalls


def _sampled(lookup: Lookup) -> list[Stall]:
    samples = {reason: lookup.peek(m.stall_samples(reason)) for reason in m.STALL_REASONS}
    known = {reason: count for reason, count in samples.items() if count is not None}
    total = sum(known.values()) if len(known) >= _ALL_STATES else lookup.peek("smsp__pcsamp_sample_count")
    if not total:
        return []
    return [Stall(reason, 100 * count / total, None, m.stall_samples(reason)) for reason, count in known.items()]
