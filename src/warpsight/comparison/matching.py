"""Which launch of one run corresponds to which of another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from statistics import fmean
from typing import NamedTuple

from warpsight.metrics import Lookup
from warpsight.metrics.names import DURATION
from warpsight.model import LaunchRecord
from warpsight.model.labels import full_name, variant


class Runs(NamedTuple):
    """The repeats of one kernel with one shape in one NVTX range."""

    typical: LaunchRecord
    launches: int
    duration_ns: float | None
    """The mean; None unless every repeat was timed."""
    spread: float | None
    """Half the range of the durations, over their mean; None for a single launch."""


class Matches(NamedTuple):
    pairs: list[tuple[Runs, Runs]]
    only_base: list[Runs]
    only_other: list[Runs]


# From the strictest. A tuning change alters the shape, and often the template arguments too.
_KEYS: tuple[Callable[[LaunchRecord], Hashable], ...] = (
    lambda one: (variant(one), one.nvtx),
    lambda one: (full_name(one), one.nvtx, one.grid, one.block),
    lambda one: (full_name(one), one.nvtx),
    lambda one: (full_name(one), one.grid, one.block),
    full_name,
    lambda one: (one.name, one.nvtx),
    lambda one: one.name,
)


def runs_of(launches: Sequence[LaunchRecord]) -> Runs:
    timed = sorted(((Lookup(one).peek(DURATION) or 0, at) for at, one in enumerate(launches)))
    typical, times = launches[timed[len(timed) // 2][1]], [time for time, _ in timed]
    if times[0] <= 0:
        return Runs(typical, len(launches), None, None)
    mean = fmean(times)
    return Runs(typical, len(launches), mean, (times[-1] - times[0]) / 2 / mean if len(times) > 1 else None)


def grouped(launches: Sequence[LaunchRecord]) -> list[Runs]:
    members = defaultdict(list)
    for launch in launches:
        members[_KEYS[0](launch)].append(launch)
    return [runs_of(repeats) for repeats in members.values()]


def match_by_name(base: Sequence[LaunchRecord], other: Sequence[LaunchRecord], *, renamed: bool) -> Matches:
    """`renamed` also pairs kernels of different names: the only one in an NVTX range, or the only one of each run."""
    left, right = grouped(base), grouped(other)
    if renamed and len(left) == len(right) == 1:
        return Matches([(left[0], right[0])], [], [])
    partners: dict[int, int] = {}
    for level, key in enumerate((*_KEYS, *([lambda one: one.nvtx or id(one)] if renamed else []))):
        ours, theirs = _by_key(left, key, set(partners)), _by_key(right, key, set(partners.values()))
        for shared in ours.keys() & theirs.keys():
            # With more candidates on one side, any choice would be a guess.
            if len(ours[shared]) == len(theirs[shared]) and (level < len(_KEYS) or len(ours[shared]) == 1):
                partners.update(zip(ours[shared], theirs[shared], strict=True))
    taken = set(partners.values())
    return Matches(
        [(left[at], right[partners[at]]) for at in sorted(partners)],
        [runs for at, runs in enumerate(left) if at not in partners],
        [runs for at, runs in enumerate(right) if at not in taken],
    )


def match_by_order(base: Sequence[LaunchRecord], other: Sequence[LaunchRecord]) -> Matches:
    left, right = [runs_of([one]) for one in base], [runs_of([one]) for one in other]
    return Matches(list(zip(left, right, strict=False)), left[len(right) :], right[len(left) :])


def _by_key(groups: list[Runs], key: Callable[[LaunchRecord], Hashable], taken: set[int]) -> dict[Hashable, list[int]]:
    positions = defaultdict(list)
    for at, runs in enumerate(groups):
        if at not in taken:
            positions[key(runs.typical)].append(at)
    return positions
