"""Steps that stall at regular intervals, as at the start of each short epoch or of each shard.

Their mean is right only over whole periods: a stretch with one stall more than its share is far off.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from .steps import ClockedStretch, median

# The numbers below are judgements.
_STALL_FACTOR = 2
"""A step has stalled if it takes this many times the median."""
_LEAST_STALL_SHARE = 0.1
"""Stalls matter where they take this share of the time."""
_LEAST_CORRELATION = 0.75
"""A period holds if the steps' times correlate this well with those that come one period later."""
_ENOUGH_STALLS = 8
"""This many stalls show their period, if they have one."""
_LEAST_HOST_SHARE = 0.9
"""The host's times show the steps only where they make up this share of a stretch. The rest is a wait for the GPU."""


def host_times_s(stretches: Sequence[ClockedStretch]) -> list[float]:
    """The host's time for each step of these stretches."""
    return [time_s for stretch in stretches for time_s in stretch.host_times_s]


def has_stalls(stretches: Sequence[ClockedStretch]) -> bool:
    """Whether a few slow steps take a share of the time that matters."""
    if any(sum(stretch.host_times_s) < _LEAST_HOST_SHARE * stretch.total_s for stretch in stretches):
        return False
    times_s = host_times_s(stretches)
    usual_s = median(times_s)
    stalled_s = sum(time_s - usual_s for time_s in times_s if time_s > _STALL_FACTOR * usual_s)
    return stalled_s >= _LEAST_STALL_SHARE * sum(times_s)


def has_few_stalls(stretches: Sequence[ClockedStretch]) -> bool:
    """Whether there are stalls that matter, but too few to rule out that they have a period."""
    times_s = host_times_s(stretches)
    least_stall_s = _STALL_FACTOR * median(times_s)
    return has_stalls(stretches) and sum(time_s > least_stall_s for time_s in times_s) < _ENOUGH_STALLS


def stall_period(stretches: Sequence[ClockedStretch]) -> int:
    """After how many steps the stalls repeat, or 1 if they have not been seen to do so twice."""
    if not has_stalls(stretches) or any(stretch.compilations for stretch in stretches):
        return 1
    times_s = host_times_s(stretches)
    ceiling_s = sorted(times_s)[-2]  # the longest step may hold the warm-up too
    times_s = [min(time_s, ceiling_s) for time_s in times_s]
    least_stall_s = max(_STALL_FACTOR * median(times_s), ceiling_s / 2)
    stalls = [number for number, time_s in enumerate(times_s) if time_s > least_stall_s][-_ENOUGH_STALLS:]
    distances = sorted({later - earlier for earlier, later in combinations(stalls, 2)})
    for distance in distances:
        if 1 < distance <= len(times_s) // 2 and _repeats_after(times_s, distance):
            return distance
    return 1


def whole_periods(stretches: Sequence[ClockedStretch], period: int) -> list[ClockedStretch]:
    """The latest steps, cut anew into two stretches of whole periods, each about as long as the last one was."""
    times_s = host_times_s(stretches)
    periods = min(max(1, round(len(stretches[-1].host_times_s) / period)), len(times_s) // (2 * period))
    length = periods * period
    # The waits for the GPU between the stretches are shared out among the steps.
    with_waits = sum(stretch.total_s for stretch in stretches) / sum(times_s)
    halves_s = (times_s[-2 * length : -length], times_s[-length:])
    return [ClockedStretch(with_waits * sum(half_s), half_s, 0) for half_s in halves_s]


def _repeats_after(times_s: Sequence[float], distance: int) -> bool:
    """Whether the times correlate with those that come this many steps later."""
    mean_s = sum(times_s) / len(times_s)
    pairs = list(zip(times_s, times_s[distance:]))  # noqa: B905
    unexplained = sum((later - earlier) ** 2 for earlier, later in pairs)
    spread = sum((earlier - mean_s) ** 2 + (later - mean_s) ** 2 for earlier, later in pairs)
    return unexplained <= (1 - _LEAST_CORRELATION) * spread
