"""Finding the step among a program's events, and telling when its time has settled.

An event is the end of an optimizer's step, or the start of a call of `generate`, of a backward pass, of an outermost
module or of a DataLoader's `__next__`. Under `tune`, a program with no module also has the calls of its functions and
the launches of its Triton kernels. A step runs from one event of a chosen source to a later one of the same.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

KINDS = ("optimizer", "generate", "backward", "loader", "module", "function", "kernel")
"""The kinds of event, from the surest sign of a step's end to the least sure."""
# The numbers below are judgements.
FEWEST_STEPS = 3
"""How often a pattern must have repeated to count as steps."""
_PHASE_SHARE = 0.25
"""Work that recurs every few events belongs to the step if it takes this share of the time, as a rollout does."""
_LONGEST_PERIOD = 512
_SETTLED_WITHIN = 0.04
"""Two stretches whose typical steps differ by less than this share agree."""


class EventSource(NamedTuple):
    """An object that gives events, such as one optimizer."""

    kind: str
    identity: int


class ProgramEvent(NamedTuple):
    source: EventSource
    time_s: float


class StepRule(NamedTuple):
    """A step ends at every `events_per_step`th event of `source`."""

    source: EventSource
    events_per_step: int


class ClockedStretch(NamedTuple):
    """Consecutive steps, with the GPU idle before the first and after the last."""

    total_s: float
    host_times_s: Sequence[float]
    """For each step, the time between its boundaries on the host."""
    compilations: int

    @property
    def mean_s(self) -> float:
        return self.total_s / len(self.host_times_s)


class WatchedTime:
    """For how long a program has given events, less its few longest pauses, which may be its warm-up."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._latest_event_s: float | None = None
        self._longest_pauses_s = [0.0] * FEWEST_STEPS

    def note_event(self, time_s: float) -> None:
        """Add the pause before this event, or the one that it displaces from among the longest."""
        if self._latest_event_s is not None:
            self.seconds += heapq.heappushpop(self._longest_pauses_s, time_s - self._latest_event_s)
        self._latest_event_s = time_s


def find_rule(events: Sequence[ProgramEvent]) -> StepRule | None:
    """The rule that cuts these events into steps, or None if too few have repeated yet."""
    counts = Counter(event.source for event in events)
    recent = {event.source for event in events[len(events) // 2 :]}
    if not recent:
        return None
    # Of two optimizers or modules, the one that is called less often marks the whole step.
    kind = min((source.kind for source in recent), key=KINDS.index)
    repeating = [source for source in recent if source.kind == kind and counts[source] > FEWEST_STEPS]
    if not repeating:
        return None
    source = min(repeating, key=lambda source: (counts[source], source.identity))
    return StepRule(source, _events_per_step(events, source))


def repeating_s(events: Sequence[ProgramEvent], source: EventSource) -> float:
    """For how long `source` has given events, less its few longest pauses.

    Those may be the warm-up, which shows nothing of the steps, or a phase that has to recur before its period shows.
    """
    watched = WatchedTime()
    for event in events:
        if event.source == source:
            watched.note_event(event.time_s)
    return watched.seconds


def have_settled(earlier: ClockedStretch, later: ClockedStretch) -> bool:
    """Whether two stretches agree: in their means or, where some steps stall, in their medians."""
    if earlier.compilations or later.compilations:
        return False
    medians_agree = _agree(median(earlier.host_times_s), median(later.host_times_s))
    # A host that runs ahead of the GPU has short steps at first, whatever the GPU's take.
    medians_are_telling = all(2 * median(stretch.host_times_s) > stretch.mean_s for stretch in (earlier, later))
    is_still_falling = later.mean_s < earlier.mean_s * (1 - 3 * _SETTLED_WITHIN)
    return _agree(earlier.mean_s, later.mean_s) or (medians_agree and medians_are_telling and not is_still_falling)


def median(values: Sequence[float]) -> float:
    """The middle value, and the lower of two."""
    return sorted(values)[(len(values) - 1) // 2]


def _agree(first: float, second: float) -> bool:
    return abs(first - second) <= _SETTLED_WITHIN * max(first, second)


def _events_per_step(events: Sequence[ProgramEvent], source: EventSource) -> int:
    """1, or the period with which a long phase of other events recurs between those of `source`."""
    calls: list[int] = []
    durations_s: list[float] = []
    last_s, calls_since = None, 0
    for event in events:
        if event.source == source:
            if last_s is not None:
                calls.append(calls_since)
                durations_s.append(event.time_s - last_s)
            last_s, calls_since = event.time_s, 0
        elif event.source.kind != "loader":  # the end of an epoch is no phase of the step
            calls_since += 1
    # Modules are found one by one as the program runs, so only the later half is sure to show them all.
    calls, durations_s = calls[len(calls) // 2 :], durations_s[len(calls) // 2 :]
    # Late finds can still add a call to every interval, so a phase is told by far more calls, not by an exact count.
    # With two updates to a rollout, half of the intervals hold it, and the median would be one of those.
    usual_calls = sorted(calls)[len(calls) // 4]
    has_phase = [count > 2 * usual_calls + 1 for count in calls]
    if sum(compress(durations_s, has_phase)) < _PHASE_SHARE * sum(durations_s):
        return 1
    periods = range(2, min(len(calls) // 2, _LONGEST_PERIOD) + 1)
    return next((period for period in periods if has_phase[period:] == has_phase[:-period]), 1)
