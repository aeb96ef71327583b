"""One launch's verdict: the limit, the causes with their lines and worth, and when to stop."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from warpsight.diagnose.results import Diagnosis, Finding, Prediction, Roofline
from warpsight.model import Evidence, Location, Value
from warpsight.model.labels import full_name, short_names
from warpsight.render.document import Block, Code, Document, Fields, Gap, Heading, Inline, Paragraph, Span, Style
from warpsight.wording import command_lines, count, duration, figure, listing, percent, quantity, shape

_FULL_FINDINGS = 2
_SHOWN_EVIDENCE = 4
_SHOWN_LINES = 2
_SIDES = {"compute": "compute", "l1": "L1", "l2": "L2", "dram": "DRAM"}
_INDENT = 3
_NEAR = 0.2


def data(result: Diagnosis) -> dict[str, Any]:
    launch = result.launch
    fields = {name: value for name, value in vars(result).items() if name != "launch"}
    identity = {"file": launch.file, "kind": launch.kind, "demangled": launch.demangled, "nvtx": launch.nvtx}
    shapes = {"grid": launch.grid, "block": launch.block, "invocations": launch.invocations}
    return {**fields, **identity, **shapes, "device": launch.device.name}


def document(result: Diagnosis, style: Style) -> Document:
    label = short_names([result.launch], style.width)[full_name(result.launch)]
    return [*heading(result, label), *verdict(result, style), *doubts(result, style)]


def heading(result: Diagnosis, label: str, extra: str | None = None, level: int = 1) -> Iterator[Block]:
    launch = result.launch
    parts = (
        f"launch {launch.index}",
        extra or (f"mean of {count(launch.invocations)}" if launch.invocations > 1 else None),
        result.duration_ns and duration(result.duration_ns),
        launch.grid and f"grid {shape(launch.grid)}",
        launch.block and f"block {shape(launch.block)}",
        launch.device.name,
        "/".join(launch.nvtx),
    )
    yield Heading(label, level)
    yield Paragraph(Span(" · ".join(part for part in parts if part), "dim"))


def verdict(result: Diagnosis, style: Style, brief: bool = False) -> Iterator[Block]:
    """`brief` leaves out the context, for when other launches share the screen."""
    yield Gap()
    yield Paragraph(Span(result.headline, "strong"))
    if result.prediction:
        yield from _prediction(result.prediction)
    worthwhile = [finding for finding in result.findings if finding.worthwhile]
    for rank, finding in enumerate(worthwhile, 1):
        yield from _finding(
            result, finding, rank, style, full=style.verbose or rank <= (1 if brief else _FULL_FINDINGS)
        )
    if not worthwhile:
        yield from _stop(result)
    rows = list(_context(result, style, brief))
    if rows:
        yield Gap()
        yield Fields(rows)


def doubts(result: Diagnosis, style: Style) -> Iterator[Block]:
    """What is unknown or doubtful, and the command that would settle it."""
    for caveat in result.caveats:
        yield Gap()
        yield Paragraph([Span("Caution: ", "warn"), caveat])
    if result.next_command:
        yield Gap()
        if result.unknowns:
            causes = listing(unknown.cause.replace("_", " ").replace("mma", "MMA") for unknown in result.unknowns)
            yield Paragraph([Span("Unknown: ", "warn"), f"this report cannot confirm or rule out {causes}."])
            if style.verbose:
                yield Fields([(one.title, Span(", ".join(one.missing), "code")) for one in result.unknowns], 2)
        yield Paragraph("To settle it, run:")
        yield Code(command_lines(result.next_command, style.width - 2), 2)


def worth(result: Diagnosis, finding: Finding) -> str:
    if finding.saving is None:
        return "saving unknown"
    after = result.duration_ns and f", to about {duration(float(f'{result.duration_ns * (1 - finding.saving):.2g}'))}"
    return f"saves {percent(min(finding.saving, 0.99))}{after or ''}"


def cited(evidence: Evidence) -> Inline:
    return [Span(evidence.metric, "code"), f" = {measured(evidence.value, evidence.unit)}"]


def measured(value: Value, unit: str) -> str:
    """A metric's value. Plain counts go without ncu's units, which for stalls and wavefronts would mislead."""
    return quantity(value, unit if unit in ("%", "ns", "byte", "byte/s", "hz") else "")


def _finding(result: Diagnosis, finding: Finding, rank: int, style: Style, full: bool) -> Iterator[Block]:
    yield Gap()
    yield Paragraph(
        [Span(finding.title, "bad" if rank == 1 else "strong"), ": ", Span(worth(result, finding), "good")], f"{rank}."
    )
    yield Paragraph(finding.summary, indent=_INDENT)
    if not full:
        return
    rows: list[tuple[str, Inline]] = []
    for at, line in enumerate(finding.where if style.verbose else finding.where[:_SHOWN_LINES]):
        rows.append(("" if at else "Line", _line(line, style, with_share=len(finding.where) > 1)))
    rows.append(("Fix", finding.fix))
    if finding.next_limit:
        rows.append(("Next", f"Then the limit is {finding.next_limit}."))
    yield Fields(rows, _INDENT)
    shown = finding.evidence
    if not style.verbose and len(shown) > _SHOWN_EVIDENCE:
        shown = (*shown[: _SHOWN_EVIDENCE - 1], shown[-1])
    for evidence in shown:
        yield Paragraph(cited(evidence), "-", 0 if len(evidence.metric) > style.width - 6 else _INDENT)


def _line(line: Location, style: Style, with_share: bool) -> Inline:
    file = line.file if style.verbose else re.split(r"[/\\]", line.file)[-1]
    place = f"{file}:{line.line}" + (f" ({percent(line.share)})" if with_share and line.share else "")
    return [Span(place, "strong"), "  ", Span(line.text, "code")] if line.text else Span(place, "strong")


def _prediction(prediction: Prediction) -> Iterator[Block]:
    outcome = {True: Span("Confirmed", "good"), False: Span("Refuted", "bad"), None: Span("Undecided", "warn")}
    yield Gap()
    yield Paragraph([outcome[prediction.confirmed], f" (expected {prediction.expected}). {prediction.summary}"])
    yield from (Paragraph(reason, "-") for reason in prediction.reasons)


def _stop(result: Diagnosis) -> Iterator[Block]:
    levers = f" What remains: {listing(result.levers, 'or')}." if result.levers else ""
    if result.headroom is None and not result.at_roof:
        return
    yield Gap()
    # The problem sets the DRAM traffic and the arithmetic, but the design sets what goes through the caches.
    is_avoidable = result.bound in ("l1", "l2") or (result.prediction and result.prediction.confirmed is False)
    if result.at_roof and is_avoidable:
        yield Paragraph([Span("At its roof as written: only less work for this unit will help.", "warn"), levers])
    elif result.at_roof:
        yield Paragraph([Span("At its roof: stop tuning.", "good"), levers])
    elif result.is_short:
        yield Paragraph([Span("Too short to tune: the time is the launch itself.", "warn"), levers])
    elif result.unknowns:
        room = (
            f" Reaching the roof would save up to {percent(result.headroom)}." if (result.headroom or 0) >= 0.05 else ""
        )
        yield Paragraph(f"No cause shows in what was collected.{room}")
    elif result.levers:
        gain = f"about {percent(result.headroom)}" if result.headroom else "little"
        state = "Near its roof, with no fault found." if (result.headroom or 0) <= _NEAR else "No fault found."
        yield Paragraph([Span(state, "good"), f" Tuning may save {gain} more.{levers}"])
    else:
        yield Paragraph(
            f"No single cause stands out, though the roof is {percent(result.headroom)} away. "
            "`warpsight source` shows where the time goes."
        )


def _context(result: Diagnosis, style: Style, brief: bool) -> Iterator[tuple[str, Inline]]:
    for finding in result.findings:
        if not finding.worthwhile:
            limit = f"{finding.next_limit} is the limit" if finding.next_limit else "it takes little time"
            gain = percent(finding.saving) if finding.saving else "nothing"
            yield "Ignore", f"{finding.title}: a fix would save {gain}, as {limit}. {finding.summary}"
    if brief:
        return
    busiest = {load.side: load for load in reversed(result.loads)}
    if sides := [f"{label} {percent(busiest[side].share)}" for side, label in _SIDES.items() if side in busiest]:
        yield "Busy", " · ".join(sides)
    if result.roofline:
        yield from (("" if at else "Roofline", text) for at, text in enumerate(_roofline(result.roofline)))
    if result.landings and (style.verbose or not result.top):
        landings = ", ".join(f"{landing.kernel} {percent(landing.share)}" for landing in result.landings)
        yield "Good is", f"{landings} (on an {result.landings[0].gpu})"
    for note in result.notes:
        yield "Note", note


def _roofline(roofline: Roofline) -> Iterator[str]:
    for point in roofline.points:
        text = f"{quantity(point.flops_per_s, 'flop/s')} {point.precision}"
        if point.peak_flops_per_s:
            text += f", {percent(point.flops_per_s / point.peak_flops_per_s)} of peak"
        if point.intensity:
            text += f", {figure(point.intensity)} FLOP/byte"
            if point.peak_flops_per_s and roofline.peak_dram_bytes_per_s:
                text += f" (ridge at {figure(round(point.peak_flops_per_s / roofline.peak_dram_bytes_per_s, 1))})"
        yield text
    if not roofline.points and roofline.dram_bytes_per_s:
        yield f"no floating-point work; DRAM moves {quantity(roofline.dram_bytes_per_s, 'byte/s')}"
