"""Choosing which change to try next, trying it, and keeping those that gain and still compute the same."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from warpsight.run.injected.warpsight_injected.tuner.messages import CHEAP, RESTART, ChangeOffer
from warpsight.run.tune.checking import judge_outputs
from warpsight.run.tune.patches import UserSources
from warpsight.run.tune.paused_run import CommandFailed, NoAnswer, Reply, RunEnded, Untunable
from warpsight.run.tune.program import BudgetSpent, Measurement, StartVariant, TunedProgram
from warpsight.run.tune.results import Trial, TrialStatus
from warpsight.run.tune.timing import LARGE_GAIN, LEAST_GAINS, TrialTimer, TrialTiming, switches
from warpsight.run.verify.conclusion import times
from warpsight.support.wording import percent

if TYPE_CHECKING:
    from warpsight.program import ProgramDiagnosis

# The numbers below are judgements.
_RETRY_AFTER_SPEEDUP = 1.15
"""A change that gained nothing is tried again once the others have made the step this many times as fast."""
_MOST_MEMORY_SHARE = 0.85
"""A change may not raise the peak above this share of the GPU's memory: a later batch may be larger than these."""
_NUMERICS_SHARE = 0.2
"""The part of the time for trials that is held back for the changes of numerics, which come last."""
_CHEAP_FIRST_SHARE = 0.25
"""After this part of the time for trials, the change that promises most comes next, whatever it costs to try."""
_STARTS_OF_RESTART_TRIAL = 3
"""A long shot that keeps the numerics may need a new start for each side, and leaves the next trial to make another."""
_TOO_LITTLE = "That would save too little of the step."
_TOO_NOISY = f"The step's time varied too much to rule out a gain of {percent(LARGE_GAIN)}."
_NO_TIME = "Too little time was left. Allow more with --budget."


class ChangeSearch:
    """The trials of one program. `kept` and `trials` hold what is known so far, also after an interruption."""

    def __init__(
        self,
        program: TunedProgram,
        base: Measurement,
        verdict: ProgramDiagnosis | None,
        sources: UserSources,
        on_trial: Callable[[Trial], None],
    ) -> None:
        self.kept: list[ChangeOffer] = []
        """In the order in which they were kept."""
        self._program = program
        self._base = base
        self._sources = sources
        self._on_trial = on_trial
        self._timer = TrialTimer(program, base)
        self._savings: dict[str, float] = {}
        """The verdict's largest saving for each cause that fired."""
        for finding in verdict.findings if verdict else ():
            self._savings[finding.cause] = max(self._savings.get(finding.cause, 0), finding.saving or 0)
        self._offers = {offer.key: offer for offer in sorted(base.offers, key=self._priority)}
        self._step_when_tried_ns: dict[str, float] = {}
        self._put_off: set[str] = set()
        """The changes that seemed to gain a little, and whose trials were cut short for the sake of the others."""
        self.trials = {
            key: self._trial(offer, "not_tried", detail=offer.obstacle or _NO_TIME)
            for key, offer in self._offers.items()
        }

    def run(self, deadline: float, new_run_s: float) -> None:
        """Try the changes that preserve the numerics, then the others, until `deadline` on the monotonic clock.

        `new_run_s` is about how long it takes to start the program again and time it.
        """
        possible = [offer for offer in self._offers.values() if not offer.obstacle]
        exact = [offer.key for offer in possible if not offer.changes_numerics]
        inexact = [offer.key for offer in possible if offer.changes_numerics]
        held_back_s = _NUMERICS_SHARE * (deadline - time.monotonic()) if inexact else 0
        long_shots = [key for key in exact if self._offers[key].is_long_shot]
        self._try_all([key for key in exact if key not in long_shots], deadline - held_back_s)
        if time.monotonic() + _STARTS_OF_RESTART_TRIAL * new_run_s < deadline - held_back_s:
            self._try_all(long_shots, deadline - held_back_s)
        self._try_all(inexact, deadline)
        # The first patch must not depend on the second, so the time that is left over is of use only without one.
        if not any(offer.changes_numerics for offer in self.kept):
            self._try_all([key for key in exact if self.is_pending(self.trials[key]) or key in self._put_off], deadline)

    @staticmethod
    def is_pending(trial: Trial) -> bool:
        """Whether a change could have been tried, and the search has not got to it."""
        return trial.detail == _NO_TIME

    def _priority(self, offer: ChangeOffer) -> tuple[bool, int, float]:
        """Long shots come last. Cheap changes come first and, of those that cost the same, the most promising."""
        return offer.is_long_shot, offer.cost, -self._promised_saving(offer)

    def _priority_at_any_cost(self, key: str) -> tuple[bool, float]:
        offer = self._offers[key]
        return offer.is_long_shot, -self._promised_saving(offer)

    def _promised_saving(self, offer: ChangeOffer) -> float:
        return max((self._savings.get(cause, 0) for cause in offer.causes), default=0)

    def _saves_too_little(self, offer: ChangeOffer) -> bool:
        least_ns = LEAST_GAINS[offer.cost] * self._timer.step_ns
        return offer.most_saving_ns is not None and offer.most_saving_ns < least_ns

    def _try_all(self, keys: Sequence[str], deadline: float) -> None:
        self._program.deadline = deadline
        waiting = list(keys)
        cheap_first_until = time.monotonic() + _CHEAP_FIRST_SHARE * (deadline - time.monotonic())
        try:
            while (key := self._next_key(keys, waiting)) and time.monotonic() < deadline:
                self._step_when_tried_ns[key] = self._timer.step_ns
                self.trials[key] = self._try(key, is_hurried=bool(waiting))
                if not waiting or self.trials[key].status != "no_gain":
                    self._put_off.discard(key)
                self._on_trial(self.trials[key])
                if time.monotonic() > cheap_first_until:
                    waiting.sort(key=self._priority_at_any_cost)
        except BudgetSpent:
            self._program.close()
        finally:
            self._program.deadline = math.inf

    def _next_key(self, keys: Sequence[str], waiting: list[str]) -> str | None:
        """The next change that has not been tried or, after those, one that was put off or that a limit had hidden."""
        if waiting:
            return waiting.pop(0)
        for key in keys:
            offer = self._offers[key]
            if self.trials[key].detail == _TOO_LITTLE and not self._saves_too_little(offer):
                return key
            is_hidden = self._step_when_tried_ns[key] >= _RETRY_AFTER_SPEEDUP * self._timer.step_ns
            has_rival = any(offer.rivals and kept.rivals == offer.rivals for kept in self.kept)
            is_open = is_hidden or key in self._put_off
            if self.trials[key].status == "no_gain" and self.trials[key].rounds and is_open and not has_rival:
                return key
        return None

    def _try(self, key: str, *, is_hurried: bool) -> Trial:
        variant = self._program.variant
        self._program.activity = f"Trying {self._offers[key].title}"
        try:
            return self._judge(key, is_hurried=is_hurried)
        except RunEnded as ended:
            problem = f"The program failed with {ended.failure}." if ended.failure else "The program ended too soon."
        except CommandFailed as error:
            problem = f"It failed: {error}."
        except (NoAnswer, Untunable) as error:
            problem = str(error) or "The program did not reach its steps again."
        finally:
            if self._program.variant != variant and self._offers[key] not in self.kept:
                self._program.use_variant(variant)
        return self._trial(self._offers[key], "failed", detail=problem)

    def _reason_to_skip(self, offer: ChangeOffer) -> str | None:
        if self._saves_too_little(offer):
            return _TOO_LITTLE
        if better := next((kept for kept in self.kept if kept.key == offer.superseded_by), None):
            return f"It cannot be tried beside {better.title}."
        part = self.trials.get(offer.includes or "")
        if part and part.status == "failed":
            return f"It includes {part.title}, which failed."
        return None

    def _judge(self, key: str, *, is_hurried: bool) -> Trial:
        offer = self._offers[key]
        if reason := self._reason_to_skip(offer):
            return self._trial(offer, "not_tried", detail=reason)
        if offer.needs_search:
            replies = self._ask("search", [*self.kept, offer], key=key)
            offer = self._offers[key] = msgspec.convert(replies[0]["offer"], ChangeOffer)
            if not offer.choice:
                return self._trial(offer, "no_gain", detail="No other setting was faster and right.")
        rival = next((kept for kept in self.kept if offer.rivals and kept.rivals == offer.rivals), None)
        new = [*(kept for kept in self.kept if kept is not rival), offer]
        if offer.cost != RESTART:
            timing = self._timer.alternate(self.kept, new, is_hurried=is_hurried)
        elif (variant := self._start_variant(new)) != self._program.variant:
            timing = self._timer.across_restart(self.kept, variant)
        else:
            return self._trial(offer, "not_tried", detail="It is tried in a patched copy, and fits no line.")

        trial = self._timed_trial(offer, timing)
        if timing.outcome != "faster":
            if is_hurried and offer.cost == CHEAP and timing.speedup >= 1 + LEAST_GAINS[CHEAP]:
                self._put_off.add(key)
            detail = f"That is against {rival.title}, whose place it would take." if rival else ""
            if timing.interval and timing.interval[1] >= 1 + LARGE_GAIN:
                detail = f"{_TOO_NOISY} {detail}".rstrip()
            return dataclasses.replace(trial, status=timing.outcome, detail=detail)
        if problem := self._memory_problem(timing):
            return dataclasses.replace(trial, status="failed", detail=problem)
        undone = offer.change if offer.cost == RESTART else None
        replies = self._ask("check", new, key=key, old=switches(self.kept), new=switches(new), undone=undone)
        outputs = judge_outputs(replies, changes_numerics=offer.changes_numerics)
        trial = dataclasses.replace(trial, outputs=outputs)
        if outputs.status == "differ":
            return dataclasses.replace(trial, status="differs", detail=outputs.detail)
        if outputs.status == "not checked":
            return dataclasses.replace(trial, status="failed", detail=f"It could not be checked. {outputs.detail}")
        self.kept = new
        self._timer.step_ns /= timing.speedup
        return self._in_place_of(rival, trial) if rival else trial

    def _ask(self, name: str, active: Sequence[ChangeOffer], **arguments: Any) -> list[Reply]:
        """Give a command, and give it once more in a new run if the program runs to its end meanwhile."""
        limit_s = self._timer.hang_limit_s(active)
        try:
            return self._program.ask(name, limit_s, **arguments)
        except RunEnded as ended:
            if ended.failure:
                raise
            self._program.note_end(ended)
        return self._program.ask(name, limit_s, **arguments)

    def _start_variant(self, offers: Sequence[ChangeOffer]) -> StartVariant:
        at_start = [offer for offer in offers if offer.cost == RESTART]
        environment = {name: value for offer in at_start for name, value in (offer.environment or {}).items()}
        return StartVariant(self._sources.patched(at_start), environment)

    def _memory_problem(self, timing: TrialTiming) -> str | None:
        if timing.peak_bytes is None or not self._base.memory_bytes:
            return None
        before, after = timing.peak_bytes
        if after > max(before, _MOST_MEMORY_SHARE * self._base.memory_bytes):
            return f"It fills {percent(after / self._base.memory_bytes)} of the GPU's memory, which leaves too little."
        return None

    def _in_place_of(self, rival: ChangeOffer, trial: Trial) -> Trial:
        """Drop a kept change for one that has beaten it, whose figures then hold the gains of both."""
        beaten = self.trials[rival.key]
        assert trial.speedup and beaten.speedup and trial.speedup_range and beaten.speedup_range
        detail = f"It gave {times(beaten.speedup)}, but {trial.title} is faster and takes its place."
        self.trials[rival.key] = dataclasses.replace(beaten, status="no_gain", detail=detail)
        (low, high), (beaten_low, beaten_high) = trial.speedup_range, beaten.speedup_range
        peak_bytes = (beaten.peak_bytes[0], trial.peak_bytes[1]) if beaten.peak_bytes and trial.peak_bytes else None
        return dataclasses.replace(
            trial,
            speedup=trial.speedup * beaten.speedup,
            speedup_range=(low * beaten_low, high * beaten_high),
            peak_bytes=peak_bytes,
        )

    def _timed_trial(self, offer: ChangeOffer, timing: TrialTiming) -> Trial:
        return dataclasses.replace(
            self._trial(offer, "kept"),
            step_ns=self._timer.step_ns / timing.speedup,
            speedup=timing.speedup,
            speedup_range=timing.interval,
            rounds=timing.rounds,
            peak_bytes=timing.peak_bytes,
        )

    def _trial(self, offer: ChangeOffer, status: TrialStatus, detail: str = "") -> Trial:
        return Trial(
            change=offer.change,
            title=offer.title,
            cause=max(offer.causes, key=lambda cause: self._savings.get(cause, 0), default=None),
            status=status,
            changes_numerics=offer.changes_numerics,
            where=self._sources.locations(offer),
            detail=detail,
        )
