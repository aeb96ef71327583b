"""A tuned program: the gain and its patch, the kept changes, the others, and what is left for a person."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from warpsight.render import figures
from warpsight.render.cells import time_cell
from warpsight.render.data import serialiser
from warpsight.render.document import (
    Block,
    Cell,
    Code,
    Column,
    Contents,
    Detail,
    Document,
    DocumentSection,
    Fields,
    Gap,
    Inline,
    Screen,
    Span,
    Style,
    Table,
    labelled,
    lead,
)
from warpsight.render.views import program as program_view
from warpsight.render.views.findings import joint_saving_text, saving_text
from warpsight.run.tune.results import Trial, Tuning
from warpsight.run.verify.conclusion import between, times
from warpsight.support.wording import duration, quantity

HAS_SCREENS = True

_OTHER_LABELS = {
    "no_gain": "No gain",
    "slower": "Slower",
    "differs": "Outputs differ",
    "failed": "Failed",
    "not_tried": "Not tried",
}
_LINE_TONES = {"+": "good", "-": "bad", "@": "dim"}
_SHOWN_FINDINGS = 3

_TRIAL = serialiser(
    "change title cause status step_ns speedup speedup_range changes_numerics where rounds outputs peak_bytes detail "
    "instruction",
    where=serialiser("file line"),
    outputs=serialiser("status detail"),
)
tuning_data = serialiser(
    "command headline reason device step_boundary base_step_ns exact_step_ns best_step_ns patches_were_run patch "
    "numerics_patch trials was_interrupted caveats",
    trials=_TRIAL,
)


def data(result: Tuning) -> dict[str, Any]:
    """Return the tuning and, under `program`, the verdict on the tuned program or None."""
    verdict = program_view.data(result.verdict)["program"] if result.verdict else None
    return {"tuning": tuning_data(result), "program": verdict}


def document(result: Tuning, style: Style) -> Document:
    """Return the headline, how to apply the patches, the table of kept changes, and the notes."""
    title = Span(result.command, "command")
    kept = [trial for trial in result.trials if trial.status == "kept"]
    blocks: list[Block] = [Gap(), lead(result.headline)]
    if rows := _patch_rows(result):
        blocks += [Gap(), DocumentSection("", [Fields(rows)])]
    if kept:
        blocks += [Gap(), DocumentSection("Kept changes", [_kept_table(kept)]), Detail(partial(_steps_chart, result))]
    if rows := [*_other_rows(result, style), *_left_rows(result, style), *_note_rows(result)]:
        blocks += [Gap(), DocumentSection("", [Fields(rows)])]
    if style.verbose or style.reflows:
        for path, diff in ((result.patch, result.diff), (result.numerics_patch, result.numerics_diff)):
            if path:
                lines = [Span(line, _LINE_TONES.get(line[:1], "")) for line in diff.expandtabs(4).splitlines()]
                blocks += [Gap(), DocumentSection(path, [Code(lines)], level=2)]
    facts = [result.device] if result.device else []
    if result.step_boundary:
        facts.append(f"a step ends at {result.step_boundary}")
    return [Contents(title), Screen("result", title, facts, blocks, level=1)]


def _patch_rows(result: Tuning) -> list[tuple[str, Inline]]:
    rows: list[tuple[str, Inline]] = []
    if result.patch:
        rows.append(("Apply it with", Span(f"git apply {shlex.quote(result.patch)}", "code")))
    if result.numerics_patch:
        label = "Then, for lower precision" if result.patch else "For lower precision"
        rows.append((label, Span(f"git apply {shlex.quote(result.numerics_patch)}", "code")))
    by_hand = [f"{trial.instruction}{_place(trial)}" for trial in result.trials if trial.instruction]
    return rows + labelled("Not in a patch", by_hand)


def _place(trial: Trial) -> str:
    return f" See {trial.where[0].file}:{trial.where[0].line}." if trial.where else ""


def _kept_table(kept: Sequence[Trial]) -> Table:
    has_memory = any(trial.peak_bytes for trial in kept)
    columns = [
        Column("Change", elastic=True),
        Column("Step in trials", right=True, hint="With this change and those above it"),
        Column("Speedup", right=True),
        Column("95% interval", right=True, page_only=True),
        Column("Outputs"),
        *([Column("Peak memory", right=True)] if has_memory else []),
        Column("Line", page_only=True),
    ]
    rows: list[list[Inline]] = []
    for trial in kept:
        assert trial.speedup and trial.speedup_range and trial.outputs
        rows.append(
            [
                trial.title,
                time_cell(trial.step_ns),
                Cell(times(trial.speedup), trial.speedup),
                between(trial.speedup_range),
                _outputs_cell(trial),
                *([_memory_cell(trial)] if has_memory else []),
                ", ".join(f"{place.file}:{place.line}" for place in trial.where),
            ]
        )
    return Table(columns, rows)


def _outputs_cell(trial: Trial) -> Span:
    assert trial.outputs is not None
    if trial.changes_numerics:
        return Span("lower precision", "warn", hint=trial.outputs.detail)
    return Span("agree", "good", hint=trial.outputs.detail)


def _memory_cell(trial: Trial) -> Inline:
    if trial.peak_bytes is None:
        return ""
    before, after = (quantity(size, "byte") for size in trial.peak_bytes)
    return Cell(after if before == after else f"{before} → {after}", trial.peak_bytes[1], "byte")


def _steps_chart(result: Tuning) -> Iterator[Block]:
    steps = [("Unchanged", result.base_step_ns)]
    steps += [(trial.title, trial.step_ns) for trial in result.trials if trial.status == "kept"]
    bars = [figures.bar(label, figures.share_of(ns, result.base_step_ns), duration(ns), "good") for label, ns in steps]
    yield DocumentSection("The step", [figures.bar_chart(bars, tone="wordy")], aside="as the changes add up")


def _other_rows(result: Tuning, style: Style) -> Iterator[tuple[str, Inline]]:
    """The changes that were not kept. Those with the same reason share a line."""
    for status, label in _OTHER_LABELS.items():
        titles_by_detail: dict[str, list[str]] = {}
        for trial in result.trials:
            if trial.status == status:
                figure = ""
                if trial.speedup and status == "slower":
                    figure = f" (by {times(1 / trial.speedup)})"
                elif trial.speedup and (style.verbose or style.reflows):
                    figure = f" (speedup {times(trial.speedup)})"
                titles_by_detail.setdefault(trial.detail, []).append(trial.title + figure)
        lines = [f"{'; '.join(titles)}. {detail}".rstrip() for detail, titles in titles_by_detail.items()]
        yield from labelled(label, lines)


def _left_rows(result: Tuning, style: Style) -> list[tuple[str, Inline]]:
    """The findings of the tuned program. Their lines are those of the patched files."""
    if result.verdict is None:
        return []
    # The verdict is on the program without the changes of numerics, and so still has the causes that those answer.
    answered = {trial.cause for trial in result.trials if trial.status == "kept" and trial.changes_numerics}
    findings = [finding for finding in result.verdict.findings if finding.worthwhile and finding.cause not in answered]
    lines = []
    for finding in findings[: style.limit(_SHOWN_FINDINGS)]:
        place = f", at {finding.where[0]}" if finding.where and str(finding.where[0]) else ""
        saving = joint_saving_text(finding.joint) if finding.joint else saving_text(finding)
        line = f"{finding.title}{place}: saves an estimated {saving}. {finding.fix}"
        if fruitless := _fruitless_changes(result, finding.cause):
            line += f" Tried, with no gain: {'; '.join(fruitless)}."
        trials = [trial for trial in result.trials if trial.cause == finding.cause]
        if refused := [trial.title for trial in trials if trial.status in ("failed", "differs")]:
            line += f" Tried, and ruled out above: {'; '.join(refused)}."
        lines.append(line)
    rows: list[tuple[str, Inline]] = [("Verdict", f"{result.verdict.headline} {result.verdict.conclusion}".rstrip())]
    return rows + labelled("Left for you", lines)


def _fruitless_changes(result: Tuning, cause: str) -> list[str]:
    """The changes for this cause that gained nothing. One with a detail was too noisy to tell, or lost to a rival."""
    trials = [trial for trial in result.trials if trial.cause == cause and not trial.detail]
    return [trial.title for trial in trials if trial.status in ("no_gain", "slower")]


def _note_rows(result: Tuning) -> list[tuple[str, Inline]]:
    notes: list[Inline] = [Span(caveat, "warn") for caveat in result.caveats]
    if result.patches_were_run:
        notes.append("The patched copy ran for some steps, and not to its end. Try a short job before a long one.")
    elif result.patch or result.numerics_patch:
        notes.append(Span("Not every patch has been run, so its time follows from the trials.", "warn"))
    return labelled("Note", notes)
