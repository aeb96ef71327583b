"""The page of `compare`: before against after for each pair, and each side's own view."""

from __future__ import annotations

import ntpath
from collections.abc import Mapping, Sequence

from warpsight.comparison.results import Change, Comparison, Pair, Side
from warpsight.diagnose.results import Diagnosis
from warpsight.metrics import Lookup
from warpsight.model import Evidence, LaunchRecord
from warpsight.panels.scheduler import scheduler
from warpsight.panels.speed import speed_of_light
from warpsight.render.html import widgets as w
from warpsight.render.html.budget import Budget
from warpsight.render.html.packing import pack
from warpsight.render.html.parts.charts import share_of, stall_name
from warpsight.render.html.parts.launch import launch_view, subject, thinned
from warpsight.render.html.parts.metrics import change, difference_table
from warpsight.render.html.parts.roofline import Subject, roofline
from warpsight.render.html.parts.verdict import metric_link, pill, state
from warpsight.render.views.diagnosis import measured, worth
from warpsight.wording import UNKNOWN, duration, figure, listing, percent, plural

_SHOWN_STALLS = 5
_SAME = 0.02
"""A speedup this close to 1 gets no colour."""


def page(result: Comparison, budget: Budget) -> w.Page:
    pairs = sorted(result.pairs, key=lambda pair: -abs((pair.base.duration_ns or 0) - (pair.other.duration_ns or 0)))
    sides: dict[LaunchRecord, w.View] = {}
    views, cells = [], budget.cells(2 * len(pairs))
    for at, pair in enumerate(pairs):
        with_metrics = budget.metrics.ask(is_launch=False)
        back = w.span("back to the comparison", go=w.route(f"pair-{at}"))
        for side, one in ((pair.base, pair.before), (pair.other, pair.after)):
            if one.launch not in sides:
                extra = (ntpath.basename(side.file), back)
                sides[one.launch] = launch_view(f"launch-{len(sides)}", one, side.label, budget, cells, extra=extra)
        views.append(_pair_view(f"pair-{at}", pair, sides, budget, with_metrics))
    entries = [
        w.Entry(view.id, pair.other.label, f"{_time(pair.base)} → {_time(pair.other)}", _speedup(pair)["text"])
        for view, pair in zip(views, pairs, strict=True)
    ]
    if len(pairs) != 1 or result.unmatched:
        views.insert(0, _overview(pairs, result.unmatched, thinned(budget, len(sides))))
        entries.insert(0, w.Entry("overview", "Overview"))
    title = subject((one.launch for pair in pairs for one in (pair.before, pair.after)), "Comparison")
    return w.Page(title, [*views, *sides.values()], entries)


def _time(side: Side) -> str:
    return duration(side.duration_ns) + (f" ±{percent(side.spread)}" if side.spread else "")


def _speedup(pair: Pair) -> w.Span:
    if not pair.speedup:
        return w.span(UNKNOWN, "dim")
    tone = "" if abs(pair.speedup - 1) < _SAME else "good" if pair.speedup > 1 else "bad"
    return w.span(f"{figure(pair.speedup)}×", tone)


def _overview(pairs: Sequence[Pair], unmatched: Sequence[Side], notes: list[w.Widget]) -> w.View:
    if pairs:
        ratios = [pair.speedup - 1 for pair in pairs if pair.speedup]
        tally = {
            "faster": sum(ratio >= _SAME for ratio in ratios),
            "slower": sum(ratio <= -_SAME for ratio in ratios),
            f"within {percent(_SAME)}": sum(abs(ratio) < _SAME for ratio in ratios),
            "not timed": len(pairs) - len(ratios),
        }
        said = listing(f"{number} {word}" for word, number in tally.items() if number)
        columns = [
            w.column("Kernel", grows=True),
            *(w.column(one, right=True) for one in ("Before", "After", "Speedup")),
        ]
        longest = max(side.duration_ns or 0 for pair in pairs for side in (pair.base, pair.other)) or 1
        rows = [
            [
                w.span(pair.other.label, go=w.route(f"pair-{at}"), hint=pair.explanation),
                *(
                    w.cell(_time(side), side.duration_ns, side.duration_ns and side.duration_ns / longest)
                    for side in (pair.base, pair.other)
                ),
                w.cell(_speedup(pair), pair.speedup),
                pill(state(pair.after)),
            ]
            for at, pair in enumerate(pairs)
        ]
        changed = bool(tally["faster"] or tally["slower"])
        body = [
            w.paragraph(f"{plural(len(pairs), 'kernel')} against the baseline: {said}.", "lead"),
            *[w.paragraph(["Largest change: ", rows[0][0], f". {pairs[0].explanation}."])] * changed,
            w.card("", [w.table([*columns, w.column("Now")], rows, "Filter by kernel or verdict")]),
        ]
    else:
        body = [
            w.paragraph(w.prose("No kernel is in both runs. To pair them by position, add `--match order`."), "lead")
        ]
    if unmatched:
        columns = [w.column("Kernel", grows=True), w.column("Only in", grows=True), w.column("Time", right=True)]
        lone = ([side.label, side.file, w.cell(_time(side), side.duration_ns)] for side in unmatched)
        body.append(w.card(f"Unmatched: {plural(len(unmatched), 'kernel')}", [w.table(columns, lone)]))
    return w.View("overview", "Before and after", (), [w.Tab("overview", "Overview", [*body, *notes])])


def _pair_view(id: str, pair: Pair, sides: Mapping[LaunchRecord, w.View], budget: Budget, with_metrics: bool) -> w.View:
    body = [
        w.paragraph(pair.explanation + ".", "lead"),
        *(w.callout([w.span("Caution: ", "bad"), caveat]) for caveat in pair.caveats),
        w.grid(
            [_side("Before", pair, pair.base, pair.before, sides), _side("After", pair, pair.other, pair.after, sides)]
        ),
    ]
    if pair.claims:
        claims = []
        for claim in pair.claims:
            claims.append(w.paragraph(w.span(claim.text[0].upper() + claim.text[1:], "strong")))
            rows = [(metric_link(one.metric, with_metrics), " → ".join(_values(one))) for one in claim.evidence]
            claims += [w.evidence(rows)] if rows else []
        body.append(w.card("Why", claims))
    body += w.attempt("The charts", lambda: _charts(pair, with_metrics))
    if not with_metrics:
        body.append(w.note("The table of all metrics is left out to keep the page small. Compare this kernel alone."))
    tabs = [w.Tab("verdict", "What changed", pack(body))]
    if with_metrics:
        cited = [*pair.changes, *(one for claim in pair.claims for one in claim.evidence)]
        old = [Evidence(one.metric, one.base, one.unit) for one in cited]
        new = [Evidence(one.metric, one.other, one.unit) for one in cited]
        table = w.attempt("The metrics", lambda: difference_table(pair.before.launch, pair.after.launch, (old, new)))
        tabs.append(w.Tab("metrics", "All metrics", budget.metrics.spend(pack(table))))
    title = " → ".join(dict.fromkeys([pair.base.label, pair.other.label]))
    return w.View(id, title, (), tabs)


def _side(title: str, pair: Pair, side: Side, one: Diagnosis, sides: Mapping[LaunchRecord, w.View]) -> w.Widget:
    longest = max(pair.base.duration_ns or 0, pair.other.duration_ns or 0) or 1
    is_before = title == "Before"
    figures: list[tuple[str, w.Text]] = [("Time", _time(side)), *[("Speedup", _speedup(pair))] * (not is_before)]
    marked, word, tone = (pair.resolved, "resolved", "good") if is_before else (pair.introduced, "new", "bad")
    findings = [
        w.paragraph(
            [
                w.span(finding.title, "strong"),
                f": a fix {worth(one, finding)}.  " if finding.saving is not None else ".  ",
                w.span(word, f"pill {tone}") if finding.cause in marked else "",
            ]
        )
        for finding in one.findings
        if finding.worthwhile
    ]
    body = [
        w.stats(figures),
        w.node(kind="meter", share=w.unit(side.duration_ns and side.duration_ns / longest), tone=title.lower()),
        w.paragraph([one.headline, w.span(" At its roof." * one.at_roof, "good")]),
        *findings,
    ]
    where = f"{ntpath.basename(side.file)}, launch {side.index}" if side.file else f"launch {side.index}"
    return w.card(title, body, aside=w.span(f"{where} ›", go=w.route(sides[one.launch].id)))


def _values(one: Change) -> tuple[str, str]:
    return measured(one.base, one.unit), measured(one.other, one.unit)


def _charts(pair: Pair, linked: bool) -> list[w.Widget]:
    lookups = [Lookup(pair.before.launch), Lookup(pair.after.launch)]
    key = w.legend(("before", "before"), ("after", "after"))
    cards = []
    speeds = [(one.compute, one.memory, one.l1, one.l2, one.dram) for one in map(speed_of_light, lookups)]
    rows = [
        w.bar_pair(both[0].label, shares, list(map(percent, shares)), both[0].metric)
        for both in zip(*speeds, strict=True)
        if any(shares := list(map(share_of, both)))
    ]
    if rows:
        cards.append(w.card("Speed of light", [w.bars(rows), key], aside="share of peak"))
    # Shares would hide a stall that shrank along with all the others, so these are cycles.
    stalls = [{one.reason: one.cycles for one in scheduler(lookup).stalls} for lookup in lookups]
    worst = {reason: max(side.get(reason) or 0 for side in stalls) for reason in stalls[0] | stalls[1]}
    if most := max(worst.values(), default=0):
        rows = []
        for reason in sorted(worst, key=lambda reason: -worst[reason])[:_SHOWN_STALLS]:
            cycles = [side.get(reason) for side in stalls]
            shown = [UNKNOWN if one is None else figure(round(one, 2)) for one in cycles]
            rows.append(w.bar_pair(stall_name(reason), [one and one / most for one in cycles], shown))
        cards.append(w.card("Warp states", [w.bars(rows), key], aside="cycles for each instruction"))
    plot = roofline(Subject(pair.before.roofline, "Before", "before"), Subject(pair.after.roofline, "After", "after"))
    if pair.changes:
        columns = [w.column(""), *(w.column(title, right=True) for title in ("Before", "After", "Change"))]
        numbers = [
            [
                w.span(one.label, go=w.route(tab="metrics", focus=one.metric) if linked else None, hint=one.metric),
                *map(w.cell, _values(one), (one.base, one.other)),
                change(one.base, one.other, one.unit),
            ]
            for one in pair.changes
        ]
        cards.append(w.card("Key numbers", [w.table(columns, numbers)]))
    if len(plot) > 1:
        cards.append(w.card("Roofline", [*plot, key]))
    rules = (("No longer says", pair.rules_gone), ("Now says", pair.rules_new))
    if said := [(label, listing(titles)) for label, titles in rules if titles]:
        cards.append(w.card("NVIDIA's rules", [w.fields(said)]))
    return [w.grid(cards)]
