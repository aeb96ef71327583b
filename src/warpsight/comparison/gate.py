"""A pass or a fail for CI. What cannot be shown to hold fails."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial

from warpsight.comparison.comparable import conditions_differ
from warpsight.comparison.compare import matched
from warpsight.comparison.conditions import Condition
from warpsight.comparison.matching import Matches, Runs
from warpsight.comparison.results import Gate, Outcome
from warpsight.diagnose import diagnose
from warpsight.metrics import Lookup
from warpsight.model import LaunchRecord
from warpsight.model.labels import full_name, short_names
from warpsight.wording import duration, figure, percent


def gate(
    launches: Sequence[LaunchRecord],
    baseline: Sequence[LaunchRecord],
    max_slowdown: float | None,
    conditions: Sequence[Condition],
    match: str = "name",
) -> Gate:
    """Every kernel of `baseline` must be in `launches` and no slower than allowed; every launch meets `conditions`."""
    names = short_names([*launches, *baseline], 40)

    def label(launch: LaunchRecord) -> str:
        return f"{names[full_name(launch)]} (launch {launch.index})"

    outcomes, caveats = [], []
    if baseline:
        matches = matched(baseline, launches, match, renamed=False)
        hint = "; --match order pairs kernels that were renamed" if matches.only_other else ""
        outcomes += [
            Outcome(label(one.typical), "present", False, f"only in the baseline{hint}") for one in matches.only_base
        ]
        if max_slowdown is not None:
            outcomes += [Outcome(label(new.typical), *_speed(old, new, max_slowdown)) for old, new in matches.pairs]
        caveats += [*_caveats(matches), *(f"{label(one.typical)} has no baseline." for one in matches.only_other)]
    for launch in launches:
        lookup, diagnosis = Lookup(launch), cache(partial(diagnose, launch))
        outcomes += [Outcome(label(launch), one.text, *one.test(lookup, diagnosis)) for one in conditions]
    return Gate(bool(outcomes) and all(one.passed for one in outcomes), tuple(outcomes), tuple(caveats))


def _speed(base: Runs, new: Runs, allowed: float) -> tuple[str, bool, str]:
    condition = f"slowdown <= {figure(100 * allowed)}%"
    if not (base.duration_ns and new.duration_ns):
        return condition, False, f"the {'new report' if base.duration_ns else 'baseline'} has no duration"
    slowdown = new.duration_ns / base.duration_ns - 1
    pace = f"{percent(abs(slowdown))} {'longer' if slowdown > 0 else 'shorter'}" if slowdown else "the same"
    held = new.duration_ns <= base.duration_ns * (1 + allowed)
    return condition, held, f"{duration(base.duration_ns)} to {duration(new.duration_ns)}, {pace}"


def _caveats(matches: Matches) -> Iterator[str]:
    yield from dict.fromkeys(caveat for pair in matches.pairs for caveat in conditions_differ(*pair))
