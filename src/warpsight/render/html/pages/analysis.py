"""The page of `analyze`: what to fix first, where the time goes, and a view of every launch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from warpsight.diagnose.results import Analysis, Diagnosis, Group
from warpsight.model.labels import full_name, short_names
from warpsight.render.html import widgets as w
from warpsight.render.html.budget import Budget
from warpsight.render.html.parts.blocks import STYLE
from warpsight.render.html.parts.launch import launch_view, subject, thinned
from warpsight.render.html.parts.verdict import finding_card, pill, state
from warpsight.wording import UNKNOWN, command_lines, count, duration, percent, plural, shape

_TOP_FINDINGS = _TOP_CAUTIONS = 3
_STRIP_PARTS = _SHORT_REPORT = 24
_TITLE_WIDTH = 72


def page(result: Analysis | Diagnosis, budget: Budget) -> w.Page:
    launches = result.launches if isinstance(result, Analysis) else (result,)
    warnings = [w.callout(warning) for warning in result.warnings] if isinstance(result, Analysis) else []
    title = subject((one.launch for one in launches), "Analysis")
    short = short_names((one.launch for one in launches), _TITLE_WIDTH)
    names = [short[full_name(one.launch)] for one in launches]
    if isinstance(result, Diagnosis) or len(launches) == 1:
        return w.Page(title, [launch_view(_id(0), launches[0], names[0], budget, budget.cells(1), notices=warnings)])

    # Each kernel's typical launch comes before any repeat.
    order = [group.typical for group in result.groups]
    order += sorted(set(range(len(launches))) - set(order), key=lambda at: (-(launches[at].duration_ns or 0), at))
    cells = budget.cells(len(launches))
    repeats = {at: _repeats(group, rank) for group in result.groups for rank, at in enumerate(group.launches)}
    views = {at: launch_view(_id(at), launches[at], names[at], budget, cells, extra=repeats[at]) for at in order}
    body = [
        w.paragraph(_headline(result), "lead"),
        *warnings,
        *_first_fixes(result, views),
        w.card("Where the time goes", _time(result, names)),
        *_doubts(result),
        *thinned(budget, len(launches)),
    ]
    facts: list[w.Text] = [
        f"{plural(sum(group.invocations for group in result.groups), 'launch')} of "
        + plural(len(result.groups), "kernel"),
        *([f"{duration(result.total_ns)} in all"] if result.total_ns else []),
        *dict.fromkeys(filter(None, (one.launch.device.name for one in launches))),
    ]
    overview = w.View("overview", "Overview", facts, [w.Tab("overview", "Overview", body)])
    return w.Page(title, [overview, *views.values()], [w.Entry("overview", "Overview"), *_entries(result)])


def _id(position: int) -> str:
    return f"launch-{position}"


def _entries(result: Analysis) -> Iterator[w.Entry]:
    """A kernel stands for its typical launch. In a short report, its other launches follow it."""
    for group in result.groups:
        typical = result.launches[group.typical]
        yield w.Entry(_id(group.typical), group.label, state(typical), duration(group.total_ns), group.share)
        for at in group.launches if len(result.launches) <= _SHORT_REPORT else ():
            if at != group.typical:
                one = result.launches[at]
                yield w.Entry(_id(at), f"launch {one.index}", state(one), duration(one.duration_ns), nested=True)


def _repeats(group: Group, rank: int) -> list[w.Text]:
    """Which of its kernel's launches this is, with links to the ones before and after."""
    steps = (("‹ previous", rank - 1), ("next ›", rank + 1))
    links = [w.span(name, go=w.route(_id(group.launches[to]))) for name, to in steps if 0 <= to < len(group.launches)]
    return [f"run {rank + 1} of {len(group.launches)}", *links] if links else []


def _headline(result: Analysis) -> w.Text:
    if not result.groups:
        return "There is no launch to judge."
    first = result.groups[0]
    one, name = result.launches[first.typical], w.span(first.label, go=w.route(_id(first.typical)))
    if not first.savable_ns or not result.total_ns:
        if any(one.top for one in result.launches):
            return "There are faults to fix, but the report does not say what that would save."
        if any(one.unknowns or one.bound == "unknown" for one in result.launches):
            return "No cause shows in what was collected."
        return "No launch has a fault worth fixing."
    worth = f"{duration(first.savable_ns)}, {percent(first.savable_ns / result.total_ns)} of all the time"
    if first.is_ceiling or not one.top:
        return ["Look first at ", name, f": up to {worth}, could be saved. The report is too thin to name a cause."]
    return ["Fix ", name, f" first: that should save {worth}."]


def _first_fixes(result: Analysis, views: Mapping[int, w.View]) -> list[w.Widget]:
    """The best finding of the kernels with most to gain, in brief."""
    cards: list[w.Widget] = []
    for group in result.groups:
        one, view = result.launches[group.typical], views[group.typical]
        if one.top and len(cards) < _TOP_FINDINGS:
            card = finding_card(one, one.top, len(cards) + 1, view.linkable, view.id, brief=True)
            weight = f"  {plural(group.invocations, 'run')}, {percent(group.share)} of the time" if group.share else ""
            cards.append(card | {"place": ["in ", w.span(group.label, go=w.route(view.id)), w.span(weight, "dim")]})
    return cards


def _time(result: Analysis, names: Sequence[str]) -> list[w.Widget]:
    kernels = _kernels(result)
    lists = [("Kernels", [kernels])]
    if len(result.groups) < len(result.launches):
        lists.append((f"All {len(result.launches):,} launches", [_launches(result, names)]))
    ceilings = any(group.is_ceiling and group.savable_ns for group in result.groups)
    key = [w.note("≤ is the distance to the roof, where the report is too thin to name a cause.")] * ceilings
    return [*_strip(result, ceilings), w.choice("List", lists), *key]


def _doubts(result: Analysis) -> list[w.Widget]:
    """The commonest cautions, and the command that would settle the first kernel with unknowns."""
    caveats = Counter(caveat for one in result.launches for caveat in one.caveats).most_common(_TOP_CAUTIONS)
    body = [w.paragraph([w.span(f"Caution, on {plural(times, 'launch')}: ", "bad"), text]) for text, times in caveats]
    if thin := next((group for group in result.groups if result.launches[group.typical].next_command), None):
        name = w.span(thin.label, go=w.route(_id(thin.typical)))
        body.append(w.paragraph(["The report is too thin for a full verdict on ", name, ". To settle it, run:"]))
        body.append(w.code(command_lines(result.launches[thin.typical].next_command or "", STYLE.width)))
    return [w.card("What is in doubt", body)] if body else []


def _strip(result: Analysis, ceilings: bool) -> list[w.Widget]:
    timed = sorted((group for group in result.groups if group.share), key=lambda group: -(group.share or 0))
    parts = [
        w.node(
            share=w.unit(group.share),
            saved=w.unit((group.savable_ns or 0) / (group.total_ns or 1)),
            label=group.label,
            lines=[group.label, f"{duration(group.total_ns)}, {percent(group.share)} of the time", _to_save(group)],
            go=w.route(_id(group.typical)),
        )
        for group in timed[:_STRIP_PARTS]
    ]
    if rest := timed[_STRIP_PARTS:]:
        share, label = sum(group.share or 0 for group in rest), f"{len(rest)} more"
        saved = sum(group.savable_ns or 0 for group in rest) / sum(group.total_ns or 0 for group in rest)
        parts.append(w.node(share=w.unit(share), saved=w.unit(saved), label=label, lines=[label, percent(share)]))
    key = w.legend(("soft", "time"), ("hot", "of which " + ("at most " * ceilings) + "this can be saved"))
    return [w.node(kind="strip", parts=parts), key] if len(parts) > 1 else []


def _savable(group: Group) -> str:
    if not group.savable_ns:
        return UNKNOWN if group.savable_ns is None else "–"
    return "≤ " * group.is_ceiling + duration(group.savable_ns)


def _to_save(group: Group) -> str:
    return "No saving found" if group.savable_ns == 0 else f"To save: {_savable(group)}"


def _columns(*middle: str) -> list[dict[str, Any]]:
    numbers = (w.column(title, right=True) for title in middle)
    return [w.column("#", right=True), w.column("Kernel", grows=True), *numbers, w.column("Verdict")]


def _row(result: Analysis, position: int, label: str, middle: Sequence[Any], aside: str = "") -> list[Any]:
    one = result.launches[position]
    name = [w.span(label, go=w.route(_id(position))), *[w.span(f"  {aside}", "dim")] * bool(aside)]
    return [w.cell(w.span(str(one.index), "dim"), one.index), name, *middle, pill(state(one))]


def _kernels(result: Analysis) -> w.Widget:
    def middle(group: Group) -> list[Any]:
        return [
            w.cell(count(group.invocations), group.invocations),
            w.cell(duration(group.total_ns), group.total_ns),
            w.cell(percent(group.share), group.share, group.share),
            w.cell(_savable(group), group.savable_ns),
        ]

    rows = (_row(result, group.typical, group.label, middle(group)) for group in result.groups)
    return w.table(_columns("Runs", "Time", "Share", "To save"), rows, "Filter by kernel or verdict")


def _launches(result: Analysis, names: Sequence[str]) -> w.Widget:
    def middle(one: Diagnosis) -> list[Any]:
        launch, total = one.launch, result.total_ns
        share = one.duration_ns * launch.invocations / total if one.duration_ns and total else None
        shapes = (shape(sizes) if sizes else UNKNOWN for sizes in (launch.grid, launch.block))
        return [
            *shapes,
            w.cell(duration(one.duration_ns), one.duration_ns),
            w.cell(percent(share), w.unit(share), share),
        ]

    rows = (
        _row(result, at, names[at], middle(one), "/".join(one.launch.nvtx)) for at, one in enumerate(result.launches)
    )
    return w.table(_columns("Grid", "Block", "Time", "Share"), rows, "Filter by kernel or verdict")
