"""Why one kernel is faster or slower than another."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from warpsight.comparison.changes import change, changes
from warpsight.comparison.comparable import doubts, is_noise
from warpsight.comparison.matching import Runs
from warpsight.comparison.results import Claim, Pair, Side
from warpsight.diagnose import Diagnosis, Finding, diagnose
from warpsight.diagnose.results import WORTHWHILE
from warpsight.metrics import Lookup
from warpsight.metrics import names as m
from warpsight.model import LaunchRecord
from warpsight.wording import figure, percent

_RESOLVED_BELOW = 1 / 5
_BOUNDS = {"dram": "DRAM", "l2": "L2", "l1": "L1", "underfilled": "idle SMs", "balanced": "compute and memory alike"}
_WORK = {"dram": ("dram__bytes.sum", "DRAM traffic"), "l2": ("lts__t_bytes.sum", "L2 traffic")}
_CITED = 3


def side_of(runs: Runs, label: str) -> Side:
    launch = runs.typical
    return Side(launch.file, launch.index, launch.name, label, runs.launches, runs.duration_ns, runs.spread)


def explain(base: Runs, other: Runs, labels: tuple[str, str]) -> Pair:
    before, after = diagnose(base.typical), diagnose(other.typical)
    lookups = Lookup(base.typical), Lookup(other.typical)
    speedup = base.duration_ns / other.duration_ns if base.duration_ns and other.duration_ns else None
    resolved, introduced = _lost(before, after), _lost(after, before)
    claims = [
        *(_cause_claim(finding, "gone" if _absent(finding, after) else "mostly gone", lookups) for finding in resolved),
        *(_cause_claim(finding, "appeared" if _absent(finding, before) else "grew", lookups) for finding in introduced),
    ]
    noise = is_noise(base, other)
    if not claims and not noise and speedup:
        claims += _work_claims(before, after, lookups, speedup)
    claims += _bound_claims(before, after, lookups)
    rules = _rule_titles(base.typical), _rule_titles(other.typical)
    comparable_rules = all(runs.typical.details.rules() for runs in (base, other))
    return Pair(
        base=side_of(base, labels[0]),
        other=side_of(other, labels[1]),
        speedup=speedup,
        explanation=_pace(speedup, noise) + (": " + ", ".join(claim.text for claim in claims) if claims else ""),
        resolved=tuple(finding.cause for finding in resolved),
        introduced=tuple(finding.cause for finding in introduced),
        claims=tuple(claims),
        changes=changes(*lookups),
        rules_gone=tuple(title for title in rules[0] if comparable_rules and title not in rules[1]),
        rules_new=tuple(title for title in rules[1] if comparable_rules and title not in rules[0]),
        caveats=(*doubts(base, other), *_unseen(before, after), *dict.fromkeys((*before.caveats, *after.caveats))),
        before=before,
        after=after,
    )


def _pace(speedup: float | None, noise: bool) -> str:
    if speedup is None:
        return "Speed unknown"
    if noise:
        return "No measurable change"
    ratio = max(speedup, 1 / speedup)
    return f"{figure(round(ratio, 2 if ratio < 2 else 1))}× {'faster' if speedup > 1 else 'slower'}"


def _absent(finding: Finding, diagnosis: Diagnosis) -> bool:
    return all(other.cause != finding.cause for other in diagnosis.findings)


def _cost(finding: Finding, diagnosis: Diagnosis) -> float | None:
    return None if finding.saving is None or not diagnosis.duration_ns else finding.saving * diagnosis.duration_ns


def _lost(first: Diagnosis, second: Diagnosis) -> list[Finding]:
    """The causes of `first` that `second` is shown to be rid of."""
    if second.has_failed:
        return []
    unknown = {one.cause for one in second.unknowns}
    remaining = {finding.cause: _cost(finding, second) for finding in second.findings}
    lost = []
    for finding in first.findings:
        was, now = _cost(finding, first), remaining.get(finding.cause)
        # A slower kernel hides latency, and causes that are small beside its own time, rather than cures them.
        longer = (second.duration_ns or 0) / (first.duration_ns or math.inf)
        dwarfed = longer > 2 and (finding.saving or 0) < WORTHWHILE * longer
        hidden = dwarfed or (finding.cause == "exposed_latency" and longer > 1)
        if finding.cause in unknown or hidden:
            continue
        if finding.cause not in remaining or (was and now is not None and now < _RESOLVED_BELOW * was):
            lost.append(finding)
    return lost


def _unseen(before: Diagnosis, after: Diagnosis) -> Iterator[str]:
    for first, second, which in ((before, after, "other report"), (after, before, "baseline")):
        unknown = {one.cause for one in second.unknowns}
        for finding in first.findings:
            if finding.cause in unknown:
                yield f"The {which} lacks the metrics to show whether it has {_named(finding)}."


def _named(finding: Finding) -> str:
    return finding.title[0].lower() + finding.title[1:]


def _cause_claim(finding: Finding, verb: str, lookups: tuple[Lookup, Lookup]) -> Claim:
    evidence = (change(*lookups, one.metric) for one in finding.evidence)
    moved = [one for one in evidence if one.base != one.other][:_CITED]
    return Claim(f"{finding.cause.replace('shared_', '').replace('_', ' ').replace('mma', 'MMA')} {verb}", tuple(moved))


def _work_claims(
    before: Diagnosis, after: Diagnosis, lookups: tuple[Lookup, Lookup], speedup: float
) -> Iterator[Claim]:
    """With no cause to name: did the busiest unit get less to do, or do it at a better rate?"""
    slower = before if speedup > 1 else after
    name, what = _WORK.get(slower.bound, (m.INSTRUCTIONS, "instructions"))
    work = change(*lookups, name)
    unit = slower.loads[0] if slower.loads else None
    if work.base and work.other and (unit is None or unit.unit != "tensor"):
        ratio = work.other / work.base
        if abs(ratio - 1) > 0.1 and (ratio < 1) == (speedup > 1):
            yield Claim(f"{what} {'down' if ratio < 1 else 'up'} {percent(abs(ratio - 1))}", (work,))
    for metric, label in (
        (unit.metric, unit.label.removeprefix("the ")) if unit else ("", ""),
        (m.SM_CLOCK, "SM clock"),
    ):
        rate = change(*lookups, metric)
        if (
            rate.base
            and rate.other
            and abs(rate.other / rate.base - 1) > 0.03
            and (rate.other > rate.base) == (speedup > 1)
        ):
            step = f"from {rate.base:.0f}% to {rate.other:.0f}% of peak" if rate.unit == "%" else None
            yield Claim(
                f"{label} {'up' if speedup > 1 else 'down'} {step or percent(abs(rate.other / rate.base - 1))}", (rate,)
            )


def _bound_claims(before: Diagnosis, after: Diagnosis, lookups: tuple[Lookup, Lookup]) -> Iterator[Claim]:
    if before.bound != after.bound and "unknown" not in (before.bound, after.bound):
        busiest = dict.fromkeys(one.loads[0].metric for one in (before, after) if one.loads)
        old, new = (_BOUNDS.get(one.bound, one.bound) for one in (before, after))
        yield Claim(f"limit moved from {old} to {new}", tuple(change(*lookups, name) for name in busiest))


def _rule_titles(launch: LaunchRecord) -> Mapping[str, None]:
    raised = (rule for rule in launch.details.rules() if rule.level in ("warning", "optimization"))
    return dict.fromkeys(rule.title or rule.identifier for rule in raised)
