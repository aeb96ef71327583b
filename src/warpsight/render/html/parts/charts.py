"""A launch's panels as cards: speed of light, stalls, the memory path, the roofline, occupancy and the pipes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from warpsight.diagnose.bound import BUSY
from warpsight.diagnose.results import Diagnosis
from warpsight.glossary.terms import STALLS
from warpsight.metrics import Lookup
from warpsight.panels import Reading
from warpsight.panels.compute import compute
from warpsight.panels.memory import memory
from warpsight.panels.occupancy import occupancy
from warpsight.panels.scheduler import Stall, scheduler
from warpsight.panels.setup import configuration
from warpsight.panels.speed import speed_of_light
from warpsight.render.html import widgets as w
from warpsight.render.html.parts.memory import memory_path
from warpsight.render.html.parts.roofline import Subject, roofline
from warpsight.wording import figure, listing, percent, quantity

_SHOWN_PARTS, _SHOWN_STALLS, _SHOWN_PIPES = 3, 7, 5
_NOT_STALLED = {"selected": "selected (issuing)", "not_selected": "not_selected (ready)"}
Row = dict[str, Any]


def charts(one: Diagnosis) -> list[w.Widget]:
    """A card that has nothing to draw shrinks to a line below the others."""
    lookup = Lookup(one.launch)
    builders: tuple[tuple[str, str, Callable[[], list[w.Widget]]], ...] = (
        ("Speed of light", "share of peak", lambda: _speed(lookup)),
        ("Warp states", "share of warp time", lambda: _stalls(lookup)),
        ("Memory path", "bars: share of peak", lambda: _memory(lookup)),
        ("Roofline", "", lambda: roofline(Subject(one.roofline))),
        ("Occupancy", "", lambda: _occupancy(lookup)),
        ("Instructions", "", lambda: _instructions(lookup)),
        ("Launch", "", lambda: _configuration(lookup)),
    )
    cards, absent = [], []
    for title, aside, build in builders:
        body = w.attempt(title, build)
        if any(widget["kind"] != "paragraph" for widget in body):
            cards.append(w.card(title, body, aside=aside, wide=title == "Memory path"))
        else:
            absent += [(title, widget["text"]) for widget in body]
    return [w.grid(cards), *([w.card("Not drawn", [w.fields(absent)])] if absent else [])]


def share_of(reading: Reading) -> float | None:
    return None if reading.value is None else reading.value / 100


def stall_name(reason: str) -> str:
    return _NOT_STALLED.get(reason, reason)


def _bar(reading: Reading, tone: str = "") -> Row:
    return w.bar(reading.label, share_of(reading), percent(share_of(reading)), tone, reading.metric)


def _figures(*readings: Reading) -> list[w.Widget]:
    known = [one for one in readings if one.value is not None]
    figures = ((one.label, w.span(quantity(one.value, one.unit), hint=one.metric)) for one in known)
    return [w.stats(figures)] if known else []


def _ranked(label: str, *lists: tuple[str, Sequence[Row], int]) -> list[w.Widget]:
    """The first few rows of each titled list, and the others behind a fold."""
    first = [w.bars(rows[:shown], title) for title, rows, shown in lists if rows]
    rest = [w.bars(rows[shown:], title) for title, rows, shown in lists if rows[shown:]]
    return [*first, w.fold(label, rest)] if rest else first


def _finished(body: list[w.Widget], missing: Sequence[str]) -> list[w.Widget]:
    flags = " ".join(f"--section {section}" for section in missing)
    return [*body, w.note(f"{'For more' if body else 'Not collected'}: `ncu {flags}`")] if missing else body


def _speed(lookup: Lookup) -> list[w.Widget]:
    panel = speed_of_light(lookup)
    units = (panel.compute, panel.memory, panel.l1, panel.l2, panel.dram)
    if all(one.value is None for one in units):
        return _finished([], panel.missing)
    limit = max(100 * BUSY, *(one.value or 0 for one in units))
    parts = (
        (f"{name} is the busiest of", [_bar(part, "soft") for part in breakdown], _SHOWN_PARTS)
        for name, breakdown in (("Compute", panel.compute_breakdown), ("Memory", panel.memory_breakdown))
    )
    top = w.bars(_bar(one, "hot" if (one.value or 0) >= limit - 0.5 else "") for one in units)
    return _finished([top, *_ranked("The rest of the breakdown", *parts)], panel.missing)


def _stalls(lookup: Lookup) -> list[w.Widget]:
    panel = scheduler(lookup)
    worst = next((one for one in panel.stalls if one.reason not in _NOT_STALLED and one.share), None)

    def row(one: Stall) -> Row:
        share = None if one.share is None else one.share / 100
        shown = f"{figure(one.cycles)} cy" if share is None and one.cycles is not None else percent(share)
        tone = "good" if one.reason == "selected" else "hot" if one is worst else ""
        meaning = f"{STALLS[one.reason].meaning}\n" if one.reason in STALLS else ""
        return w.bar(stall_name(one.reason), share, shown, tone, meaning + one.metric)

    rows = [row(one) for one in panel.stalls if one.share or one.cycles]
    body = _figures(panel.active_warps, panel.eligible_warps, panel.issuing)
    body += _ranked("The other states", ("From warp samples" * panel.sampled, rows, _SHOWN_STALLS))
    if worst and worst.reason in STALLS:
        body.append(w.paragraph([w.span(worst.reason, "code"), " ", STALLS[worst.reason].meaning], "note"))
    return _finished(body, panel.missing)


def _memory(lookup: Lookup) -> list[w.Widget]:
    panel = memory(lookup)
    return _finished(memory_path(panel), panel.missing)


def _occupancy(lookup: Lookup) -> list[w.Widget]:
    panel = occupancy(lookup)
    body = _figures(panel.theoretical_warps, panel.achieved_warps)
    if panel.theoretical.value is not None or panel.achieved.value is not None:
        body.append(w.bars([_bar(panel.theoretical, "soft"), _bar(panel.achieved)]))
    most = max((limit.blocks.value or 0 for limit in panel.limits), default=0)
    rows = []
    for limit in panel.limits:
        demand, blocks = limit.demand, limit.blocks.value or 0
        asked = ""
        if demand and demand.value is not None:
            asked = f"  {quantity(demand.value, 'byte' * demand.unit.startswith('byte'))} {demand.label}"
        label = [w.span(limit.resource.capitalize(), "strong" * limit.binding), w.span(asked, "dim")]
        tone = "soft" if not limit.binding else "" if panel.theoretical.value == 100 else "hot"
        rows.append(w.bar(label, blocks / (most or 1), figure(blocks), tone, limit.blocks.metric))
    if rows:
        body.append(w.bars(rows, "Blocks that each resource lets an SM hold"))
    if panel.limiters:
        body.append(w.note(f"Limited by {listing(panel.limiters)}."))
    return _finished(body, panel.missing)


def _instructions(lookup: Lookup) -> list[w.Widget]:
    panel = compute(lookup)
    pipes = ("Pipes, of peak", [_bar(one) for one in panel.pipes if one.value], _SHOWN_PIPES)
    mix = ("Instruction mix", [_bar(one, "soft") for one in panel.opcodes], _SHOWN_PIPES)
    figures = _figures(panel.instructions, panel.ipc._replace(label="IPC"), panel.active_lanes)
    return _finished(figures + _ranked("The other pipes and instructions", pipes, mix), panel.missing)


def _configuration(lookup: Lookup) -> list[w.Widget]:
    panel, speed, launch = configuration(lookup), speed_of_light(lookup), lookup.launch
    rows: list[tuple[str, w.Text]] = [
        (one.label, quantity(one.value, "byte" if one.unit.startswith("byte") else "hz" * (one.unit == "hz")))
        for one in (*panel.numbers, speed.sm_clock, speed.dram_clock)
        if one.value is not None
    ]
    session = launch.session
    settings = {"ncu": session.ncu_version, "Clock control": session.clock_control}
    rows += [(label, value) for label, value in settings.items() if value]
    name = [w.fold("Full name", [w.paragraph(w.span(launch.demangled, "code"))])] if launch.demangled else []
    return _finished([w.stats(rows) | {"small": True}, *name] if rows else name, panel.missing)
