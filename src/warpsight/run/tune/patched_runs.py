"""Running patched copies of the program, and correcting the trials' results by what those show."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Sequence
from typing import NamedTuple

from warpsight.run.injected.warpsight_injected.tuner.messages import ChangeOffer
from warpsight.run.tune.patches import UserSources
from warpsight.run.tune.paused_run import CommandFailed, NoAnswer, RunEnded, Untunable
from warpsight.run.tune.program import BudgetSpent, Measurement, StartVariant, TunedProgram
from warpsight.run.tune.results import TrialStatus, joint_speedup
from warpsight.run.tune.search import ChangeSearch
from warpsight.support.wording import duration, listing

# The numbers below are judgements.
_LEAST_SPEEDUP = 1.02
"""A patched copy that is not this many times as fast as the program has not shown a gain."""
_RECLOCKING_DISAGREEMENT = 1.1
"""A run that is this many times as slow as the trials imply is clocked again. Two runs can differ by that much."""
_MOST_DISAGREEMENT = 1.25
"""A patched run and the trials may differ by this factor, which is twice the usual spread between runs."""
_OVERRIDDEN = "An edit of that line has no effect, as other code sets it again, such as `load_state_dict`."


class PatchOutcome(NamedTuple):
    """The program with one patch, and any before it, applied."""

    step_ns: float
    diff: bytes = b""
    """Empty if the patch has no change."""
    measured: Measurement | None = None
    """The run of its copy. Without one, `step_ns` follows from the trials."""
    path: str | None = None


class CopyFailed(Exception):
    """A patched copy could not be clocked. The message follows `the patched copy`."""


class PatchedRuns:
    """Builds the patches one on top of the other."""

    def __init__(
        self,
        program: TunedProgram,
        search: ChangeSearch,
        sources: UserSources,
        base_step_ns: float,
        *,
        was_interrupted: bool,
    ) -> None:
        self.base_step_ns = base_step_ns
        self.was_interrupted = was_interrupted
        """After an interruption, patches are still made, but not run."""
        self.caveats: list[str] = []
        self._program = program
        self._search = search
        self._sources = sources
        self._patched: list[ChangeOffer] = []
        """The changes of the patches so far."""
        self._step_ns = base_step_ns
        """The step with those."""

    def add_patch(self, *, changes_numerics: bool) -> PatchOutcome:
        """Patch the kept changes of one kind, as far as they fit the source and its copy bears them out."""
        kept = [offer for offer in self._search.kept if offer.changes_numerics == changes_numerics]
        offers = [offer for offer in kept if self._sources.place(offer)]
        for offer in kept:
            if offer not in offers:
                self._leave_to_user(offer, offer.instruction)
        measured = None
        try:
            if offers and not self.was_interrupted:
                offers, measured = self._confirm(offers)
        except KeyboardInterrupt:
            self.was_interrupted = True
        except CopyFailed as failure:
            self._drop([offer for offer in offers if offer in self._search.kept], "failed", str(failure))
            offers = []
        self.caveats += _remarks([offer for offer in kept if offer in self._search.kept])
        if not offers:
            return PatchOutcome(self._step_ns)
        for offer in offers:
            for place, expression in self._sources.overridden_options(offer):
                self.caveats.append(
                    f"The patch puts a constant in the place of `{expression}`, at {place}. "
                    "If that is an option of your program, set the option instead."
                )
        before = self._sources.patched(self._patched)
        self._step_ns = measured.step_ns if measured else self._step_ns / self._trial_speedup(offers)
        self._patched += offers
        return PatchOutcome(self._step_ns, self._sources.diff(before, self._sources.patched(self._patched)), measured)

    def _confirm(self, offers: Sequence[ChangeOffer]) -> tuple[list[ChangeOffer], Measurement | None]:
        """Run the copy that has these changes. Returns those that are in effect, if it is faster, and its run."""
        measured = self._measure(offers)
        # The tuner offers a change for as long as the program lacks it.
        still_offered = {(offer.key, offer.instruction) for offer in measured.offers}
        in_effect = [offer for offer in offers if (offer.key, offer.instruction) not in still_offered]
        for offer in offers:
            if offer not in in_effect:
                self._leave_to_user(offer, f"{offer.instruction} {_OVERRIDDEN}")
        if not in_effect:
            return [], None
        # A busy machine only ever adds time, so the side that seems too slow gets the better of two runs.
        trial_speedup = self._trial_speedup(in_effect)
        if self._speedup(measured) < max(_LEAST_SPEEDUP, trial_speedup / _RECLOCKING_DISAGREEMENT):
            measured = min(measured, self._measure(in_effect), key=lambda run: run.step_ns)
        if not self._patched and self._speedup(measured) > trial_speedup * _RECLOCKING_DISAGREEMENT:
            self._clock_base_again()
        speedup = self._speedup(measured)
        if speedup < _LEAST_SPEEDUP:
            took = f"took {duration(measured.step_ns)} a step, against {duration(self._step_ns)}"
            self._drop(in_effect, "no_gain", took)
            return [], None
        if max(speedup / trial_speedup, trial_speedup / speedup) > _MOST_DISAGREEMENT:
            self.caveats.append(
                f"The trials of {listing(offer.title for offer in in_effect)} gave {trial_speedup:.2f}×, "
                f"but the patched copy gave {speedup:.2f}×, which the headline uses."
            )
        return in_effect, measured

    def _clock_base_again(self) -> None:
        faster_ns, slower_ns = sorted((self.base_step_ns, self._measure(()).step_ns))
        self._step_ns = self.base_step_ns = faster_ns
        if slower_ns > _MOST_DISAGREEMENT * faster_ns:
            self.caveats.append(
                f"The unchanged program took {duration(slower_ns)} a step in one run, and {duration(faster_ns)} in "
                "another. The faster run counts, so your gain may be larger."
            )

    def _measure(self, offers: Sequence[ChangeOffer]) -> Measurement:
        program = self._program
        program.use_variant(StartVariant(self._sources.patched([*self._patched, *offers])))
        program.activity = "Running the patched copy" if offers else "Running the program again"
        program.deadline = time.monotonic() + program.start_up_s + program.budget_s
        try:
            return program.measure()
        except RunEnded as ended:
            raise CopyFailed(f"failed with {ended.failure}" if ended.failure else "ended too soon") from None
        except (BudgetSpent, NoAnswer):
            raise CopyFailed("did not reach its steps in time") from None
        except (CommandFailed, Untunable) as error:
            raise CopyFailed(f"could not be clocked ({str(error).rstrip('.')})") from None
        finally:
            program.close()

    def _trial_speedup(self, offers: Sequence[ChangeOffer]) -> float:
        return joint_speedup(self._search.trials[offer.key] for offer in offers)

    def _speedup(self, measured: Measurement) -> float:
        """How many times as fast this run was as the program with the earlier patches."""
        return self._step_ns / measured.step_ns

    def _leave_to_user(self, offer: ChangeOffer, instruction: str) -> None:
        trials = self._search.trials
        trials[offer.key] = dataclasses.replace(trials[offer.key], instruction=instruction)

    def _drop(self, offers: Sequence[ChangeOffer], status: TrialStatus, what_the_copy_did: str) -> None:
        detail = f"It gained in its trial, but the patched copy {what_the_copy_did}."
        trials = self._search.trials
        for offer in offers:
            self._search.kept.remove(offer)
            trials[offer.key] = dataclasses.replace(trials[offer.key], status=status, detail=detail, instruction=None)


def _remarks(offers: Sequence[ChangeOffer]) -> list[str]:
    """Each remark of these changes once, with the changes that it is about."""
    titles_by_remark: dict[str, list[str]] = {}
    for offer in offers:
        if offer.remark:
            titles_by_remark.setdefault(offer.remark, []).append(offer.title)
    return [f"With {listing(titles)}: {remark}" for remark, titles in titles_by_remark.items()]
