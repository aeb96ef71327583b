"""From the trials and the patched runs to the figures and the sentences of the result."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from warpsight.run.tune.results import Trial, Tuning, joint_speedup
from warpsight.run.verify.conclusion import between, times
from warpsight.support.wording import duration, plural

if TYPE_CHECKING:
    from warpsight.program import ProgramDiagnosis
    from warpsight.run.injected.warpsight_injected.tuner.messages import ChangeOffer
    from warpsight.run.tune.patched_runs import PatchOutcome
    from warpsight.run.tune.search import ChangeSearch

_STEP_EVENTS = {
    "optimizer": "update of the optimizer",
    "generate": "call of generate()",
    "backward": "backward pass",
    "loader": "batch of a DataLoader",
    "module": "call of one of its models",
    "function": "call of one of its functions",
    "kernel": "launch of a Triton kernel",
}


def step_description(boundary: str, events_per_step: int) -> str:
    """What ends a step, such as `each update of the optimizer`. The program's own loop may hold several steps."""
    if events_per_step == 1:
        return f"each {_STEP_EVENTS[boundary]}"
    return f"one {_STEP_EVENTS[boundary]} in {events_per_step}"


def progress_line(trial: Trial) -> str:
    """What to say as soon as a trial is over."""
    if trial.status == "kept":
        assert trial.speedup and trial.speedup_range
        return f"Kept {trial.title}: {times(trial.speedup)} faster ({between(trial.speedup_range)})."
    outcomes = {"no_gain": "no gain", "slower": "slower", "differs": "the outputs differ", "failed": "failed"}
    if trial.status == "not_tried":
        return f"Skipped {trial.title}. {trial.detail}"
    return f"Tried {trial.title}: {outcomes[trial.status]}. {trial.detail}".rstrip()


def ordered_trials(search: ChangeSearch, base_step_ns: float, *, was_interrupted: bool) -> tuple[Trial, ...]:
    """The kept trials, each with the step that it and those before it give, and then the others."""
    kept, step_ns = [], base_step_ns
    for offer in search.kept:
        trial = search.trials[offer.key]
        step_ns /= trial.speedup or 1
        kept.append(dataclasses.replace(trial, step_ns=step_ns))
    others = [trial for trial in search.trials.values() if trial.status != "kept"]
    if was_interrupted:
        others = [
            dataclasses.replace(trial, detail="Tuning was interrupted.") if search.is_pending(trial) else trial
            for trial in others
        ]
    return (*kept, *others)


def without_answered_causes(verdict: ProgramDiagnosis, kept: Sequence[ChangeOffer]) -> ProgramDiagnosis:
    """The verdict on the unchanged program, less what the kept changes deal with."""
    answered = {cause for offer in kept for cause in offer.causes}
    left = tuple(finding for finding in verdict.findings if finding.cause not in answered)
    if len(left) == len(verdict.findings):
        return verdict
    return dataclasses.replace(
        verdict, headline=f"Before the changes: {verdict.headline}", findings=left, plan=(), conclusion=""
    )


def with_patches(tuning: Tuning, exact: PatchOutcome, best: PatchOutcome) -> Tuning:
    """The result with its patches, their times and its headline."""
    by_hand = [trial for trial in tuning.trials if trial.instruction]
    exact_ns, best_ns = exact.step_ns, best.step_ns
    if not exact.path:
        speedup = joint_speedup(trial for trial in by_hand if not trial.changes_numerics)
        exact_ns /= speedup
        if not best.path:
            best_ns = exact_ns
    if not best.path:
        best_ns /= joint_speedup(trial for trial in by_hand if trial.changes_numerics)
    patches = [outcome for outcome in (exact, best) if outcome.path]
    tuning = dataclasses.replace(
        tuning,
        exact_step_ns=exact_ns,
        best_step_ns=best_ns,
        patches_were_run=bool(patches) and all(outcome.measured for outcome in patches),
        patch=exact.path,
        numerics_patch=best.path,
        diff=exact.diff.decode(errors="replace"),
        numerics_diff=best.diff.decode(errors="replace"),
    )
    return dataclasses.replace(tuning, headline=_headline(tuning, exact, best))


def _headline(tuning: Tuning, exact: PatchOutcome, best: PatchOutcome) -> str:
    base_ns, exact_ns, best_ns = tuning.base_step_ns, tuning.exact_step_ns, tuning.best_step_ns
    assert base_ns and exact_ns and best_ns
    tried = [trial for trial in tuning.trials if trial.status != "not_tried"]
    if exact_ns < base_ns:
        first = (
            f"{_factor(base_ns / exact_ns, exact)} faster with the same numerics: "
            f"{duration(base_ns)} to {duration(exact_ns)} a step."
        )
    elif best_ns < base_ns:
        first = f"Nothing that keeps the numerics made the step of {duration(base_ns)} faster."
    elif tried:
        first = f"No change was kept, of {plural(len(tried), 'trial')}. A step takes {duration(base_ns)}."
    elif tuning.trials:
        first = f"No change was tried. A step takes {duration(base_ns)}."
    else:
        first = f"None of the changes that tune knows applies to this program. A step takes {duration(base_ns)}."
    if best_ns >= exact_ns:
        return first
    return f"{first} {_factor(base_ns / best_ns, best)} faster with lower precision: {duration(best_ns)} a step."


def _factor(speedup: float, outcome: PatchOutcome) -> str:
    """A speedup, marked as rough unless a patched copy has been clocked."""
    return times(speedup) if outcome.measured else f"About {times(speedup)}"
