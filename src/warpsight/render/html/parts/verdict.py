"""A launch's verdict in the terminal's words, with each finding linked to its lines and its evidence."""

from __future__ import annotations

import ntpath
from collections.abc import Collection
from dataclasses import replace

from warpsight.diagnose.results import Diagnosis, Finding
from warpsight.model import Location
from warpsight.render import document as d
from warpsight.render.html import widgets as w
from warpsight.render.html.parts.blocks import STYLE, prose_of, widgets_of
from warpsight.render.views import diagnosis as wording
from warpsight.wording import UNKNOWN, duration, percent

_SHOWN_EVIDENCE = 4
_BOUNDS = {"dram": "DRAM", "l1": "L1", "l2": "L2"}


def verdict(one: Diagnosis, tabs: Collection[str], charted: bool) -> list[w.Widget]:
    """`tabs` are those that links may lead to. Where the launch is `charted`, the charts speak for its loads."""
    worthwhile = [finding for finding in one.findings if finding.worthwhile]
    rest = replace(one, loads=(), roofline=None) if charted else one
    if worthwhile:
        minor = tuple(finding for finding in one.findings if not finding.worthwhile)
        rest = replace(rest, findings=minor, headroom=None, at_roof=False, landings=())
    blocks = list(wording.verdict(rest, STYLE))
    _, *remarks = (block for block in blocks if isinstance(block, d.Paragraph))
    context = [row for block in blocks if isinstance(block, d.Fields) for row in block.rows]
    doubts = widgets_of(wording.doubts(replace(one, caveats=()), STYLE))
    if doubts and one.unknowns:
        missing = ((unknown.title, w.span(", ".join(unknown.missing), "code")) for unknown in one.unknowns)
        doubts.append(w.fold("The metrics that are missing", [w.fields(missing)]))
    notes = [w.fields((label, prose_of(value)) for label, value in context)] if context else []
    return [
        w.paragraph(one.headline, "lead"),
        *map(_remark, remarks),
        *(w.callout([w.span("Caution: ", "bad"), caveat]) for caveat in one.caveats),
        *(finding_card(one, finding, rank, tabs) for rank, finding in enumerate(worthwhile, 1)),
        *([w.card("", [*notes, *doubts])] if notes or doubts else []),
    ]


def finding_card(
    one: Diagnosis, finding: Finding, rank: int, tabs: Collection[str], view: str | None = None, brief: bool = False
) -> w.Widget:
    """Away from the launch's own view, `view` names it, so that the links lead there. `brief` folds the evidence."""
    rows: list[tuple[str, w.Text]] = [
        ("" if at else "Line", place(line, "source" in tabs, view, with_share=len(finding.where) > 1))
        for at, line in enumerate(finding.where[: 1 if brief else None])
    ]
    rows.append(("Fix", w.prose(finding.fix)))
    if finding.next_limit and not brief:
        rows.append(("Next", f"Then the limit is {finding.next_limit}."))
    evidence = [
        (metric_link(cited.metric, "metrics" in tabs, view), wording.measured(cited.value, cited.unit))
        for cited in finding.evidence
    ]
    shown = 0 if brief else _SHOWN_EVIDENCE if len(evidence) > _SHOWN_EVIDENCE + 1 else len(evidence)
    proof = [w.evidence(evidence[:shown])] if shown else []
    if evidence[shown:]:
        proof.append(w.fold("More evidence" if shown else "Evidence", [w.evidence(evidence[shown:])]))
    return w.node(
        kind="finding",
        rank=rank,
        title=finding.title,
        body=[
            w.paragraph(w.prose(finding.summary)),
            w.fields(rows),
            *proof,
        ],
        figure=UNKNOWN if finding.saving is None else percent(min(finding.saving, 0.99)),
        caption=_caption(one, finding),
        share=w.unit(finding.saving),
    )


def metric_link(metric: str, linked: bool, view: str | None = None) -> w.Span:
    return w.span(metric, "code", go=w.route(view, "metrics", metric) if linked else None)


def line_key(file: str, line: int) -> str:
    """How a link names a row of the source pane."""
    return f"{file}:{line}"


def place(line: Location, linked: bool, view: str | None = None, with_share: bool = False) -> list[str | w.Span]:
    go = w.route(view, "source", {"line": line_key(line.file, line.line)}) if linked else None
    share = f" ({percent(line.share)})" if with_share and line.share else ""
    name = w.span(f"{ntpath.basename(line.file)}:{line.line}", "strong", go=go, hint=line.file)
    return [name, w.span(share + "\u2002", "dim"), w.span(line.text or "", "code")]


def state(one: Diagnosis) -> w.Span:
    """The verdict in two or three words."""
    if one.top:
        return w.span(one.top.title, "warn")
    bound = bound_name(one.bound)
    if one.has_failed or one.bound == "unknown":
        return w.span("No verdict", "dim")
    if one.is_short:
        return w.span("Too short to tune", "dim")
    if one.at_roof:
        return w.span(f"At its {bound} roof", "good")
    words = bound if one.bound in ("underfilled", "balanced") else f"{bound}-bound"
    return w.span(words[0].upper() + words[1:], "dim")


def bound_name(bound: str) -> str:
    return _BOUNDS.get(bound, bound)


def pill(said: w.Span) -> w.Span:
    return said | {"tone": f"pill {said.get('tone', '')}"}


def _caption(one: Diagnosis, finding: Finding) -> str:
    """What stands under a saving."""
    if finding.saving is None:
        return "saving unknown"
    after = one.duration_ns and float(f"{one.duration_ns * (1 - finding.saving):.2g}")
    return "less time" + (f"\n{duration(one.duration_ns)} → about {duration(after)}" if after else "")


def _remark(remark: d.Paragraph) -> w.Widget:
    if remark.marker:
        return widgets_of([remark])[0]
    return w.callout(prose_of(remark.text), {"bad": "warn"}.get(tone := d.spans(remark.text)[0].tone, tone))
