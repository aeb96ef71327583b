"""A program's verdict: the step's time, where it goes, the fixes in order, and the kernels that matter."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from warpsight.findings import Finding, JointSaving, Unknown
from warpsight.program.origins import Place, frame_text
from warpsight.program.results import ProgramDiagnosis, RankTimes
from warpsight.program.verdict.rank_sentences import ranks_summary
from warpsight.render.cells import gauge_cell, index_cell, share_cell, time_cell
from warpsight.render.data import EVIDENCE, serialiser
from warpsight.render.document import (
    OVERVIEW,
    Block,
    Column,
    Contents,
    Detail,
    Document,
    DocumentSection,
    FindingSection,
    Gap,
    Inline,
    Link,
    Paragraph,
    Screen,
    Span,
    Style,
    Table,
    TextOnly,
    aside,
    callout,
    caution,
    labelled,
    page_only,
)
from warpsight.render.figures import bar, bar_chart, fold, grid
from warpsight.render.views.findings import (
    NUMERICS_FLAG,
    cause_list,
    finding_section,
    folded_evidence,
    joint_saving_text,
    left_out_note,
    plan_chart,
    plan_step_label,
    saving_with_range,
    source_line,
)
from warpsight.render.views.program_kernels import ProgramKernels
from warpsight.render.views.trace_kernels import use_data
from warpsight.support.wording import (
    approximate_duration,
    capitalized,
    duration,
    file_name,
    listing,
    percent,
    plural,
    quantity,
    shortened,
)

if TYPE_CHECKING:
    from warpsight.program.timeline import StepTimeline

HAS_SCREENS = True

# Judgements of what fits one screen.
_FULL_FINDINGS, _SHOWN_FINDINGS, _NAMED_SMALLER_FINDINGS, _SHOWN_RANKS = 2, 4, 4, 8
_SHOWN_LINES, _PAGE_PLACES, _PAGE_KERNELS = 2, 4, 3
_OPERATOR_WIDTH = 48
_MIN_PART_SHARE = 0.01
_NO_STEP_HEIGHT_PX = 260
_UNEVEN_FACTOR = 1.05
"""A mean step this much longer than the typical one is called an average. It is a judgement."""

_PART_TONES = {"kernels": "", "copies": "good", "communication": "violet", "host": "hot", "gaps": "grey"}

_SUMMARY = serialiser(
    "file device rank headline conclusion steps step_source recorded traced_step_ns replayed_step_ns step_ns "
    "step_is_measured step_range_ns gpu_busy_ns kernel_count kernel_ns floor_ns plan profiled ranks caveats unknowns",
    unknowns=serialiser("cause title missing hint"),
    plan=serialiser("cause title after_ns changes_numerics fix"),
    profiled=serialiser("name launch same_shape step_calls warm_ns cold_ns floor_ns headline conclusion"),
    ranks=serialiser("rank file traced_step_ns compute_ns communication_ns exposed_ns overlap waiting_ns"),
)
_FINDING = serialiser(
    "cause title saving saving_range basis joint changes_numerics summary fix evidence kernels launch",
    evidence=EVIDENCE,
    joint=serialiser("causes saving"),
)
_PLACE = serialiser("file line function module operator range backward library")
_KERNEL = serialiser("name label calls total_ns step_calls step_ns command")


def data(program: ProgramDiagnosis) -> dict[str, Any]:
    """Return the members of the JSON."""
    members = _SUMMARY(program) | {
        "breakdown": {f"{part.name}_ns": part.ns for part in program.breakdown},
        "findings": [finding_data(finding) for finding in program.findings],
        "kernels": [_KERNEL(kernel) | use_data(kernel.main_use) for kernel in program.kernels],
    }
    return {"program": members, "warnings": program.warnings}


def finding_data(finding: Finding[Place]) -> dict[str, Any]:
    """Return a finding's JSON. A kernel's lines of source come first among the places, in the same form."""
    lines = [Place(line.file, line.line) for line in finding.lines]
    return {**_FINDING(finding), "where": _PLACE([*lines, *finding.where])}


def rows(program: ProgramDiagnosis) -> Iterator[Sequence[object]]:
    """Yield the CSV's header, and a row for each finding."""
    yield "cause", "title", "saving", "saving_low", "saving_high", "changes_numerics", "where", "summary", "fix"
    for finding in program.findings:
        where = _place_text(finding.where[0]) if finding.where else None
        savings = (finding.saving, *(finding.saving_range or (None, None)))
        yield finding.cause, finding.title, *savings, finding.changes_numerics, where, finding.summary, finding.fix


def document(program: ProgramDiagnosis, style: Style) -> Document:
    """Return the verdict on the step. The page adds its timeline, and screens for the kernels and their launches."""
    title = file_name(program.file) or program.file
    rank = f"rank {program.rank}" if program.rank is not None and program.ranks else None
    facts = [fact for fact in (program.steps_text, rank, program.device) if fact]
    verdict: Inline = [Span(program.headline, "strong"), Span(f" {program.conclusion}".rstrip(), "plain")]
    blocks: Document = [Gap(), Paragraph(verdict, role="lead")]
    if about_ranks := ranks_summary(program):
        blocks.append(Paragraph(about_ranks))
    blocks.append(page_only(*map(callout, program.warnings)))
    more_screens: Block = Contents(title, height_px=_NO_STEP_HEIGHT_PX)
    if program.step_ns:
        kernels = ProgramKernels(program, program.step_ns, style)
        blocks += _step_blocks(program, program.step_ns, kernels, style)
        more_screens = Detail(partial(kernels.screens, title))
    if program.steps:
        blocks += [block for caveat in program.caveats for block in (Gap(), caution(caveat))]
    else:
        blocks += [TextOnly([Gap(), Paragraph(warning)]) for warning in program.warnings]
    return [Screen(OVERVIEW, title, facts, blocks, level=1, tab=("step", "Step")), more_screens]


def _step_blocks(program: ProgramDiagnosis, step_ns: float, kernels: ProgramKernels, style: Style) -> Iterator[Block]:
    yield grid([_breakdown(program, step_ns, style), Detail(partial(_plan_card, program, step_ns))])
    yield from _findings(program, step_ns, kernels, style)
    yield TextOnly(_plan_table(program, style))
    if program.timeline:
        timeline = Detail(partial(_timeline, program.timeline, program, kernels), "timeline")
        yield DocumentSection("Timeline of one step", [timeline], "as recorded, including the profiler's overhead")
    if len(program.ranks) > 1:
        yield _ranks(program.ranks, style)
    yield from kernels.tables()
    yield from _not_checked(program.unknowns, style)
    yield left_out_note(style, len(kernels.launch_names.ids))


def _not_checked(unknowns: Sequence[Unknown], style: Style) -> Iterator[Block]:
    """Yield a line for each thing that the trace lacks, with the causes that could not be checked without it."""
    by_hint: dict[str, list[Unknown]] = {}
    for unknown in unknowns:
        by_hint.setdefault(unknown.hint, []).append(unknown)
    if by_hint:
        yield Gap()
    for hint, causes in by_hint.items():
        yield aside(f"Not checked: {cause_list(causes, style)}. {hint}".rstrip())


def _breakdown(program: ProgramDiagnosis, step_ns: float, style: Style) -> DocumentSection:
    low, high = map(approximate_duration, program.step_range_ns or (0, 0))
    spread = f" ({low} to {high})" if low != high else ""
    state = "with only its kernels recorded" if program.clock_records_kernels else "without the profiler"
    how = f", measured {state}" if program.step_is_measured else f" without the profiler{spread}"
    traced = f"{how}, and {duration(program.traced_step_ns)} in the trace."
    if step_ns > _UNEVEN_FACTOR * (program.typical_step_ns or step_ns):
        traced = f" on average{how}. A typical step takes {duration(program.traced_step_ns)} in the trace."
    opening = "A step takes " if program.step_is_measured else "A step takes an estimated "
    table_rows: list[list[Inline]] = []
    bars = []
    for part in program.breakdown:
        share = part.ns / step_ns
        if style.verbose or share >= _MIN_PART_SHARE:
            table_rows.append([part.label, time_cell(part.ns), share_cell(share), gauge_cell(share)])
        if part.ns:
            caption: Inline = [duration(part.ns), Span(percent(share), "dim share")]
            bars.append(bar(capitalized(part.label), share, caption, _PART_TONES.get(part.name, "")))
    columns = [Column("GPU activity"), Column("time", right=True), Column("share", right=True), Column("")]
    blocks: Document = [
        Gap(),
        Paragraph([opening, Span(duration(step_ns), "strong"), traced]),
        TextOnly([Table(columns, table_rows)]),
        bar_chart(bars, tone="roomy"),
    ]
    source = "measured" if program.step_is_measured else "estimated"
    return DocumentSection("Step time breakdown", blocks, f"{source} {state}")


def _findings(program: ProgramDiagnosis, step_ns: float, kernels: ProgramKernels, style: Style) -> Iterator[Block]:
    """Yield the findings that are worth a fix, and then the smaller ones: by name in text, and folded on the page."""
    planned = {(step.cause, step.title) for step in program.plan} if style.is_page else set()
    max_shown = style.limit(_SHOWN_FINDINGS) or len(program.findings)
    shown: list[tuple[int, Finding[Place]]] = []
    smaller: list[tuple[int, Finding[Place]]] = []
    for rank, finding in enumerate(program.findings, 1):
        matters = style.verbose or finding.worthwhile or (finding.cause, finding.title) in planned
        if matters and len(shown) < max_shown:
            shown.append((rank, finding))
        else:
            smaller.append((rank, finding))
    lay_out = partial(_finding, program, step_ns, kernels, style)
    for rank, finding in shown:
        yield from (Gap(), lay_out(rank, finding))
    if smaller:
        names = [f"{finding.title} ({percent(finding.saving)})" for _, finding in smaller]
        if len(names) > _NAMED_SMALLER_FINDINGS:
            names[_NAMED_SMALLER_FINDINGS:] = ["…"]
        label = "Other findings" if any(finding.worthwhile for _, finding in smaller) else "Smaller findings"
        yield TextOnly([Gap(), aside(f"{label}: {'; '.join(names)}. Add -v for details.")])
        title = plural(len(smaller), "smaller finding")
        yield Detail(lambda: [fold(title, (lay_out(rank, finding) for rank, finding in smaller))])


def _finding(
    program: ProgramDiagnosis, step_ns: float, kernels: ProgramKernels, style: Style, rank: int, finding: Finding[Place]
) -> FindingSection:
    after = approximate_duration(step_ns * (1 - (finding.saving or 0)))
    worth: list[str | Span] = [": ", Span(f"a fix saves {saving_with_range(finding)}, leaving about {after}.", "good")]
    if finding.joint:
        worth = [": ", Span(_joint_text(finding, finding.joint, step_ns), "good")]
    if finding.changes_numerics:
        worth.append(Span(" It changes the numerics.", "warn"))
    in_full = style.verbose or style.is_page or rank <= _FULL_FINDINGS
    places = [_place_text(place) for place in finding.where[: style.limit(2 if in_full else 1, _PAGE_PLACES)]]
    if style.is_page:
        screen = kernels.launch_screen_of(finding)
        lines = [source_line(line, screen, len(finding.lines) > 1) for line in finding.lines[:_PAGE_PLACES]]
        place_rows = labelled("Line", lines) + labelled("Where", (place for place in places if place))
        after_fix = _link_rows(program, kernels, rank, finding)
        if finding.joint:
            after_fix.insert(0, ("Together", capitalized(_joint_text(finding, finding.joint, step_ns))))
    else:
        texts = [f"{file_name(line.file)}:{line.line}  {line.text or ''}".rstrip() for line in finding.lines]
        place_rows = labelled("Where", texts[:_SHOWN_LINES] + places)
        facts = "; ".join(f"{cited.metric} = {quantity(cited.value, cited.unit)}" for cited in finding.evidence)
        after_fix = [("Evidence", facts)] if style.verbose else []
    return finding_section(
        finding,
        rank,
        worth,
        is_top=rank == 1,
        before_ns=step_ns,
        with_summary=in_full,
        places=place_rows,
        after_fix=after_fix,
        evidence=[Detail(partial(folded_evidence, finding.evidence, 0))],
    )


def _joint_text(finding: Finding[Place], joint: JointSaving, step_ns: float) -> str:
    after = approximate_duration(step_ns * (1 - joint.saving))
    return f"a fix saves {percent(finding.saving)} alone, and {joint_saving_text(joint)}, leaving about {after}."


def _place_text(place: Place) -> str:
    text = f"{place}, in {frame_text(place.library)}" if place.library else str(place)
    operator = shortened(place.operator or "", _OPERATOR_WIDTH)
    return ", ".join(part for part in (text, operator) if part)


def _link_rows(
    program: ProgramDiagnosis, kernels: ProgramKernels, rank: int, finding: Finding[Place]
) -> list[tuple[str, Inline]]:
    """Return the page's links from a finding to its kernels, to its bars on the timeline, and to its launch."""
    kernel_links = [kernels.links[name] for name in finding.kernels if name in kernels.links]
    if len(kernel_links) > _PAGE_KERNELS:
        kernel_links[_PAGE_KERNELS:] = [Span(f"{len(kernel_links) - _PAGE_KERNELS} more", "dim")]
    other_links = []
    if program.timeline and program.timeline.shows(rank - 1):
        other_links.append(Span("Show on the timeline", link=Link(OVERVIEW, focus={"gap": rank})))
    if screen := kernels.launch_screen_of(finding):
        other_links.append(Span("Its Nsight Compute profile", link=Link(screen)))
    return [(label, _dotted(links)) for label, links in (("Kernels", kernel_links), ("See", other_links)) if links]


def _dotted(links: Sequence[Span]) -> Inline:
    parts: list[str | Span] = [links[0]]
    for link in links[1:]:
        parts += [Span(" · ", "dim"), link]
    return parts


def _plan_table(program: ProgramDiagnosis, style: Style) -> Iterator[Block]:
    if len(program.plan) > 1:
        yield Gap()
        steps = [
            (step.title + (" (changes numerics)" if step.changes_numerics else ""), approximate_duration(step.after_ns))
            for step in program.plan
        ]
        yield Table([Column("fixes, applied in order", elastic=True), Column("step time after", right=True)], steps)
        finding_titles = {finding.title for finding in program.findings}
        later = [step for step in program.plan if step.title not in finding_titles]
        if style.verbose:
            yield from (aside(f"“{step.title}” matters only after the fixes above. {step.fix}") for step in later)
        elif later:
            titles = listing(f"“{step.title}”" for step in later)
            yield aside(f"{titles} will matter only after the fixes above. Add -v for details.")


def _plan_card(program: ProgramDiagnosis, step_ns: float) -> Iterator[Block]:
    """Yield the plan as bars. A step that pays only after those before it is no finding, so its fix stands here."""
    if not program.plan:
        return
    ranked: dict[tuple[str, str], tuple[Finding[Place], int]] = {}
    for rank, finding in enumerate(program.findings, 1):
        ranked.setdefault((finding.cause, finding.title), (finding, rank))
    steps: list[tuple[Inline, float | None]] = []
    for step in program.plan:
        if (step.cause, step.title) in ranked:
            label = plan_step_label(*ranked[step.cause, step.title], is_first=not steps)
        else:
            flags = [NUMERICS_FLAG] if step.changes_numerics else []
            label = [f"Then: {step.title} ", *flags, Span(step.fix, "dim under")]
        steps.append((label, step.after_ns))
    yield DocumentSection("The plan", [plan_chart(step_ns, steps, None)], "step time after each fix")


def _timeline(timeline: StepTimeline, program: ProgramDiagnosis, kernels: ProgramKernels) -> Document:
    from warpsight.render.html.figures.step import step_figure

    return step_figure(timeline, program.findings, kernels.links)


def _ranks(ranks: Sequence[RankTimes], style: Style) -> DocumentSection:
    """Return the table of ranks. Of many, text shows those that wait least, since the others wait for them."""
    shown = sorted(ranks, key=lambda rank: rank.waiting_ns or 0)[: style.limit(_SHOWN_RANKS)]
    longest_ns = max(rank.traced_step_ns for rank in ranks)
    table_rows: list[list[Inline]] = [
        [
            index_cell(rank.rank),
            time_cell(rank.traced_step_ns),
            time_cell(rank.compute_ns, longest_ns),
            time_cell(rank.communication_ns, longest_ns),
            share_cell(rank.overlap),
            time_cell(rank.waiting_ns, longest_ns),
            Span(file_name(rank.file), "dim"),
        ]
        for rank in sorted(shown, key=lambda rank: rank.rank)
    ]
    titles = ("rank", "traced step", "compute", "communication", "overlapped", "waiting for other ranks")
    columns = [Column(title, right=True, page_title=capitalized(title)) for title in titles]
    blocks: Document = [Gap(), Table([*columns, Column("File", elastic=True, page_only=True)], table_rows)]
    if len(shown) < len(ranks):
        blocks.append(aside(f"and {len(ranks) - len(shown)} more ranks that wait longer (add -v to list them)"))
    return DocumentSection("Ranks", blocks, "each rank's typical step in the trace")
