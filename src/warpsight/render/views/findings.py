"""A finding and the plan of fixes, laid out in one way for kernels and for programs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from warpsight.findings import Finding, Unknown
from warpsight.findings.results import JointSaving
from warpsight.findings.wording import cause_words
from warpsight.model import Evidence, Location
from warpsight.render.cells import metric_text
from warpsight.render.document import (
    Block,
    Detail,
    Fields,
    Figure,
    FindingSection,
    Inline,
    Link,
    Paragraph,
    Span,
    Style,
    aside,
)
from warpsight.render.figures import bar, bar_chart, drawn_share, evidence_list, fold, line_anchor, share_of
from warpsight.support.wording import approximate_duration, duration, file_name, listing, percent, percent_range

INDENT = 3
"""How far a finding's text stands in, under its number."""
NUMERICS_FLAG = Span("changes the numerics", "pill warn")
_MAX_SAVING = 0.99  # No fix saves all of the time, so none is worded as 100%.
_SHOWN_UNKNOWNS = 6
_DETAIL_PLURALS = {"charts": "charts", "metrics": "metric tables", "source": "source and SASS", "timeline": "timelines"}


def finding_section(
    finding: Finding[object],
    rank: int,
    worth: Sequence[str | Span],
    *,
    is_top: bool,
    before_ns: float | None,
    is_rough: bool = False,
    marker: str = "",
    with_summary: bool = True,
    places: Sequence[tuple[str, Inline]] = (),
    after_fix: Sequence[tuple[str, Inline]] = (),
    evidence: Sequence[Block] = (),
) -> FindingSection:
    """Lay out a finding: its title and saving, what was seen, where, the fix, and the evidence.

    `worth` follows the title in text, and `marker` replaces the rank there. `before_ns` is the time that the saving is
    a share of, and `is_rough` says that the saving is a guess. `places` and `after_fix` are rows around the fix's.
    """
    title = Span(finding.title, "bad" if is_top else "strong")
    blocks: list[Block] = [Paragraph(Span(finding.summary, "prose"), indent=INDENT)] if with_summary else []
    blocks += [Fields([*places, ("Fix", Span(finding.fix, "prose")), *after_fix], INDENT), *evidence]
    return FindingSection(
        rank,
        finding.title,
        Paragraph([title, *worth], marker or f"{rank}."),
        blocks,
        _drawn_saving(finding, before_ns, is_rough),
        finding_flags(finding, is_rough),
    )


def _drawn_saving(finding: Finding[object], before_ns: float | None, is_rough: bool) -> dict[str, Any] | None:
    if finding.saving is None:
        return None
    likely = ""
    if finding.saving_range:
        likely = ", typically" if _is_range_only(finding) else f", likely {percent_range(finding.saving_range)}"
    times = f"{duration(before_ns)} → {time_after_text(finding, before_ns)}" if before_ns else ""
    return {
        "figure": saving_text(finding, is_rough),
        "share": drawn_share(finding.saving),
        "range": [drawn_share(end) for end in finding.saving_range] if finding.saving_range else None,
        "tone": "grey" if is_rough else "good",
        "caption": f"less time{likely}\n{times}",
    }


def finding_flags(finding: Finding[object], is_rough: bool) -> list[Span]:
    """Return the warnings that the page pins to a finding's title."""
    flags = []
    if is_rough and finding.saving is not None:
        flags.append(Span("rough estimate", "pill warn"))
    if finding.changes_numerics:
        flags.append(NUMERICS_FLAG)
    return flags


def _is_range_only(finding: Finding[object]) -> bool:
    """Return whether the range is shown in place of the saving. One too small to matter keeps its figure."""
    return finding.prefers_range and finding.saving_range is not None and finding.worthwhile


def saving_text(finding: Finding[object], is_rough: bool = False) -> str:
    """Return a finding's saving, such as `41%`, or `≈41%` for a guess, or `10–65%` for a typical rewrite."""
    if finding.saving_range and _is_range_only(finding):
        text = percent_range(finding.saving_range)
    else:
        text = percent(None if finding.saving is None else min(finding.saving, _MAX_SAVING))
    return f"≈{text}" if is_rough else text


def joint_saving_text(joint: JointSaving) -> str:
    """Return what a fix saves with those that hide it, such as `21% together with the fix for “Small kernels”`."""
    partners = listing(f"“{title}”" for title in joint.titles)
    return f"{percent(joint.saving)} together with the fix for {partners}"


def saving_with_range(finding: Finding[object], is_rough: bool = False) -> str:
    """Return a finding's saving and its likely range, such as `41% (30–48%)`; for a typical rewrite, just the range."""
    text = saving_text(finding, is_rough)
    if finding.saving_range is None or _is_range_only(finding):
        return text
    return f"{text} ({percent_range(finding.saving_range)})"


def time_after_text(finding: Finding[object], before_ns: float) -> str:
    """Return the time after a fix, such as `about 110 µs`, or `between 70 µs and 180 µs` for a typical rewrite."""
    if finding.saving_range and _is_range_only(finding):
        longest, shortest = (approximate_duration(before_ns * (1 - saving)) for saving in finding.saving_range)
        if shortest != longest:
            return f"between {shortest} and {longest}"
    return f"about {approximate_duration(before_ns * (1 - (finding.saving or 0)))}"


def cause_list(unknown_causes: Sequence[Unknown], style: Style) -> str:
    """Return the causes in words: all of them if the style is verbose, and otherwise the first few and a count."""
    causes = [cause_words(unknown.cause) for unknown in unknown_causes]
    if not style.verbose and len(causes) > _SHOWN_UNKNOWNS + 1:
        causes[_SHOWN_UNKNOWNS:] = [f"{len(causes) - _SHOWN_UNKNOWNS} other causes"]
    return listing(causes)


def left_out_note(style: Style, launches: int) -> Detail:
    """Return the note, for an overview, that counts the details which the page's budget left out."""

    def build() -> Iterator[Block]:
        refusals = {plural: style.budget.refusals(name) for name, plural in _DETAIL_PLURALS.items() if style.budget}
        if parts := [f"the {details} of {refused:,}" for details, refused in refusals.items() if refused]:
            yield aside(
                f"To keep it small, this page leaves out {listing(parts)} of its {launches:,} launches. "
                "Those that matter most have everything, and each has its verdict."
            )

    return Detail(build)


def source_line(line: Location, screen: str | None, with_share: bool, full_path: bool = False) -> Inline:
    """Return a line's place and text. The place links to the Source tab of `screen`, or of the current one for None."""
    place = f"{line.file if full_path else file_name(line.file)}:{line.line}"
    if with_share and line.share:
        place += f" ({percent(line.share)})"
    name = Span(place, "strong", source_link(line, screen), line.file)
    return [name, "  ", Span(line.text, "code")] if line.text else name


def source_link(line: Location, screen: str | None = None) -> Link:
    """Return a link to a line in the Source tab of a launch's screen."""
    return Link(screen, "source", {"line": line_anchor(line.file, line.line)})


def metric_link(metric: str, screen: str | None = None) -> Span:
    """Return a metric's name, linked to its row in the Metrics tab of a screen."""
    return Span(metric, "code", Link(screen, "metrics", metric))


def folded_evidence(evidence: Sequence[Evidence], shown: int, screen: str | None = None) -> list[Block]:
    """Return the first `shown` metrics for the page, and the others behind a fold."""
    rows = [(metric_link(cited.metric, screen), metric_text(cited.value, cited.unit)) for cited in evidence]
    if shown and len(rows) == shown + 1:  # A fold would take the room of the one row that it hides.
        shown += 1
    blocks: list[Block] = [evidence_list(rows[:shown])] if rows[:shown] else []
    if rows[shown:]:
        blocks.append(fold("More evidence" if shown else "Evidence", [evidence_list(rows[shown:])]))
    return blocks


def plan_chart(now_ns: float, steps: Iterable[tuple[Inline, float | None]], floor_ns: float | None) -> Figure:
    """Return bars for the time as it is, after each labelled step in turn, and at the floor."""
    rows = [bar("Now", 1, duration(now_ns))]
    rows += [
        bar(label, share_of(after_ns, now_ns), approximate_duration(after_ns), "good") for label, after_ns in steps
    ]
    if floor_ns:
        rows.append(bar("Floor", floor_ns / now_ns, approximate_duration(floor_ns), "grey"))
    return bar_chart(rows, tone="roomy")


def plan_step_label(finding: Finding[object], rank: int, is_first: bool, is_rough: bool = False) -> Inline:
    """Return the label of a finding as a step of the plan, linked to its card."""
    saves = f"a fix saves {saving_with_range(finding, is_rough)}"
    return [
        Span(f"{rank}. {finding.title}", link=Link(focus={"fix": rank})),
        ": ",
        Span(saves if is_first else f"{saves} alone", "dim whole"),
        " ",
        *finding_flags(finding, is_rough),
    ]
