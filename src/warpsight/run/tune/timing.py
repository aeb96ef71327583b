"""Timing a change: stretches of steps with it and without it take turns, until `verify`'s interval decides."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Sequence
from statistics import median
from typing import Literal, NamedTuple

from warpsight.findings.results import WORTHWHILE
from warpsight.run.injected.warpsight_injected.tuner.messages import CHEAP, COSTLY, RESTART, ChangeOffer
from warpsight.run.tune.paused_run import CommandFailed, NoAnswer, RunEnded
from warpsight.run.tune.program import BudgetSpent, Measurement, StartVariant, TunedProgram
from warpsight.run.verify.results import Interval
from warpsight.run.verify.rounds import RISK, fewest_rounds, median_interval

# The numbers below are judgements.
LEAST_GAINS = {CHEAP: 0.03, COSTLY: WORTHWHILE, RESTART: 0.15}
"""What a change must gain to be kept. Compiling costs time at each start, and two runs can differ by a tenth."""
_STRETCH_S = 0.08
_TWO_STEPS_UP_TO_S = 0.25
"""A stretch has at least two steps, unless one takes longer than this."""
_UNEVEN_ABOVE, _UNEVEN_STEPS, _LONGEST_STRETCH_S = 1.1, 10, 1.5
"""Where the mean step is this many times the median, a stretch has this many steps, as far as they fit this time."""
_LONGEST_PERIOD_S = 2.5
"""A stretch spans whole periods of the step's stalls, if one fits this time."""
_STRETCHES_IN_SHORT_RUN = 16
_HOPELESS_ROUNDS = 4
"""A change that has gained in none of this many rounds is given up. One that gains does so by chance under 1 in 16."""
_PATIENCE_S, _PATIENCE_IF_PROMISING_S = 4.0, 20.0
"""How long the rounds go on once there is an interval that does not decide."""
LARGE_GAIN = 0.15
"""While other changes wait for their trials, only a change that seems to gain this much counts as promising."""
_WARM_UP_STRETCHES, _MOST_WARM_UP_STRETCHES = 2, 6
_HANG_STRETCHES, _HANG_SHARE, _COMPILING_SHARE = 30, 1 / 8, 0.6
"""A stretch has hung after this many times its expected length and this share of the budget, or this if it compiles."""
_MOST_FRUITLESS_RUNS = 2


class StretchTime(NamedTuple):
    """The mean step of one stretch on the slowest rank, and the highest peak of GPU memory on any."""

    step_ns: float
    peak_bytes: int | None
    compilations: int


class TrialTiming(NamedTuple):
    """What the rounds of a trial show."""

    outcome: Literal["faster", "no_gain", "slower"]
    speedup: float
    interval: Interval | None
    rounds: int
    peak_bytes: tuple[int, int] | None


def switches(offers: Sequence[ChangeOffer]) -> list[tuple[str, dict[str, int] | None]]:
    """What the tuner needs to switch these changes on. Those made at the program's start are on already."""
    return [(offer.key, offer.choice) for offer in offers if offer.cost != RESTART]


class TrialTimer:
    """Times the trials of one program."""

    def __init__(self, program: TunedProgram, base: Measurement) -> None:
        self.step_ns = base.step_ns
        """About how long a step takes with the changes that are kept so far."""
        self._program = program
        self._is_uneven = base.step_ns > _UNEVEN_ABOVE * base.median_ns
        self._stall_period = base.stall_period
        self._can_settle = base.has_settled
        self._coin = random.Random()

    def alternate(self, old: Sequence[ChangeOffer], new: Sequence[ChangeOffer], *, is_hurried: bool) -> TrialTiming:
        """Time the two sets of changes in rounds. A coin picks which goes first, as `verify`'s interval requires."""
        steps, sides = self._stretch_steps(new), (old, new)
        samples: tuple[list[StretchTime], list[StretchTime]] = ([], [])
        first_interval: float | None = None
        while True:
            if time.monotonic() > self._program.deadline:
                raise BudgetSpent
            for side in self._coin.sample((0, 1), 2):
                try:
                    stretch = self._sample(sides[side], steps)
                except NoAnswer:
                    if sides[side] is new:
                        raise
                    stretch = self._sample(old, steps)  # the stall was the program's own
                samples[side].append(stretch)
            timing, is_decided = _judge(*samples, LEAST_GAINS[new[-1].cost])
            if timing.interval and first_interval is None:
                first_interval = time.monotonic()
            # What has been compiled is worth the rounds, which cost little beside that.
            may_wait = is_hurried and new[-1].cost == CHEAP
            is_promising = timing.speedup >= 1 + (LARGE_GAIN if may_wait else LEAST_GAINS[new[-1].cost])
            patience_s = _PATIENCE_IF_PROMISING_S if is_promising else _PATIENCE_S
            if is_decided or (first_interval and time.monotonic() - first_interval > patience_s):
                return timing

    def across_restart(self, kept: Sequence[ChangeOffer], variant: StartVariant) -> TrialTiming:
        """Time the program as it is, and then started in another way, in which it is left."""
        if self._program.was_traced:
            self._program.close()
        before = self._sample_one_side(kept)
        self._program.use_variant(variant)
        timing, is_decided = _judge(before, self._sample_one_side(kept), LEAST_GAINS[RESTART])
        if is_decided:
            return timing
        # So few rounds give an interval that spans them all, so a single stall leaves the trial open.
        return _judge(before, self._sample_one_side(kept), LEAST_GAINS[RESTART])[0]

    def hang_limit_s(self, active: Sequence[ChangeOffer], steps: int = 1) -> float:
        """The seconds after which a command that takes this many steps has hung."""
        share = _COMPILING_SHARE if any(offer.cost == COSTLY for offer in active) else _HANG_SHARE
        return max(share * self._program.budget_s, _HANG_STRETCHES * (steps + 1) * self.step_ns / 1e9)

    def warm_up(self, active: Sequence[ChangeOffer]) -> None:
        """Take steps with these changes on until nothing more is compiled, once in each run."""
        self._program.start()
        key = repr(switches(active))
        if key in self._program.warmed_up:
            return
        for number in range(1, _MOST_WARM_UP_STRETCHES + 1):
            if not self._stretch(active, 1).compilations and number >= _WARM_UP_STRETCHES:
                break
        self._program.warmed_up.add(key)

    def _sample_one_side(self, active: Sequence[ChangeOffer]) -> list[StretchTime]:
        """Time the stretches of a side that has a run to itself, and so does not share its warm-up with the other."""
        if self._can_settle:
            self._program.start_and_settle()
        steps = self._stretch_steps(active)
        return [self._sample(active, steps) for _ in range(fewest_rounds(RISK))]

    def _sample(self, active: Sequence[ChangeOffer], steps: int) -> StretchTime:
        """Time one stretch. A program that runs to its end meanwhile is started again."""
        for _ in range(_MOST_FRUITLESS_RUNS + 1):
            try:
                self.warm_up(active)
                stretch = self._stretch(active, steps)
                # A new shape is compiled once. If that keeps happening, it counts.
                return self._stretch(active, steps) if stretch.compilations else stretch
            except RunEnded as ended:
                if ended.failure and not self._is_its_usual_end(ended):
                    raise
                self._program.note_end(ended)
                steps = min(steps, self._stretch_steps(active))
        raise CommandFailed("the program ends before it has warmed up")

    def _is_its_usual_end(self, ended: RunEnded) -> bool:
        """Whether the program has got through all its steps, and has failed after them as it does unchanged."""
        return ended.status is not None and ended.status["steps"] == self._program.known_steps

    def _stretch(self, active: Sequence[ChangeOffer], steps: int) -> StretchTime:
        """One step passes untimed, which pays for the switch and holds the part of a step that began before it."""
        limit_s = self.hang_limit_s(active, steps)
        replies = self._program.ask("time", limit_s, active=switches(active), lead_in=1, steps=steps)
        peaks = [reply["peak_bytes"] for reply in replies if reply["peak_bytes"] is not None]
        return StretchTime(
            max(reply["step_ns"] for reply in replies),
            max(peaks, default=None),
            sum(reply["compilations"] for reply in replies),
        )

    def _stretch_steps(self, active: Sequence[ChangeOffer]) -> int:
        step_s = self.step_ns / 1e9
        steps = max(math.ceil(_STRETCH_S / step_s), 2 if step_s < _TWO_STEPS_UP_TO_S else 1)
        if self._is_uneven:
            steps = max(steps, min(_UNEVEN_STEPS, int(_LONGEST_STRETCH_S / step_s)))
        longest_period = _LONGEST_PERIOD_S / step_s
        if self._program.known_steps:
            most_steps = max(1, self._program.known_steps // _STRETCHES_IN_SHORT_RUN)
            steps, longest_period = min(steps, most_steps), min(longest_period, most_steps)
        cycle = max((offer.cycle for offer in active), default=1)
        if self._stall_period <= longest_period:
            both = math.lcm(cycle, self._stall_period)
            cycle = both if both <= longest_period else math.ceil(cycle / self._stall_period) * self._stall_period
        return math.ceil(steps / cycle) * cycle


def _total_ns(stretches: Sequence[StretchTime]) -> float:
    """Rare slow steps count here, as the median passes over them. The slowest may hold an evaluation, and does not."""
    return sum(sorted(stretch.step_ns for stretch in stretches)[:-1])


def _judge(before: Sequence[StretchTime], after: Sequence[StretchTime], least_gain: float) -> tuple[TrialTiming, bool]:
    """What the rounds so far show, and whether more of them could change that."""
    ratios = [old.step_ns / new.step_ns for old, new in zip(before, after, strict=True)]
    speedup, interval = median(ratios), median_interval(ratios, RISK)
    old_peak, new_peak = (max(stretch.peak_bytes or 0 for stretch in side) for side in (before, after))
    timing = TrialTiming("no_gain", speedup, interval, len(ratios), (old_peak, new_peak) if old_peak else None)
    if interval and speedup >= 1 + least_gain:
        least_speedup = min(interval[0], _total_ns(before) / _total_ns(after))
        if least_speedup > 1 + least_gain / 2:
            return timing._replace(outcome="faster"), True
    highest = interval[1] if interval else max(ratios)
    if highest < 1 / (1 + LEAST_GAINS[CHEAP]):
        timing = timing._replace(outcome="slower")
    if interval:
        return timing, highest < 1 + least_gain
    return timing, len(ratios) >= _HOPELESS_ROUNDS and highest < 1 + least_gain / 2
