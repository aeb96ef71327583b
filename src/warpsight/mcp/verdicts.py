"""The tool that says why a kernel is slow."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from warpsight.api.report import Report, records_of
from warpsight.diagnose import Analysis, Diagnosis, Expectation
from warpsight.diagnose.results import Finding
from warpsight.mcp.answers import VERDICT_BYTES, Answer, Json, cited, given, namer, place
from warpsight.mcp.inputs import Decimal, Detail, Kernel, Launches, Nvtx, Offset, Path, read

_EVIDENCE = 4
_PLACES = 2


def analyze(
    path: Path,
    launch: Launches = None,
    kernel: Kernel = None,
    nvtx: Nvtx = None,
    expect: Annotated[
        str | None,
        Field(description="A prediction to test, such as dram:85, gemm:4096x4096x4096,fp16 or flops=N,bytes=N."),
    ] = None,
    offset: Offset = 0,
    detail: Detail = False,
    decimal: Decimal = None,
) -> Json:
    """Start here. For one kernel: what bounds it, the root causes with their lines and fixes, and whether to stop.

    For several: which are worth the work, most time to be saved first. `saving` is the share of the launch's time that
    a fix should remove; savings overlap, so never add them. `at_roof` means that tuning is finished.
    """
    report = read(path, launch, kernel, nvtx, decimal)
    answer = Answer(VERDICT_BYTES, report.warnings, detail=detail)
    add_analysis(answer, report, Expectation.parse(expect) if expect else None, offset, detail)
    return answer.done()


def add_analysis(
    answer: Answer, report: Report, expect: Expectation | None = None, offset: int = 0, detail: bool = False
) -> None:
    """The verdict where all launches are repeats of one, and else the ranking."""
    analysis = report.diagnose(expect)
    if len(analysis.groups) > 1:
        _ranking(answer, report, analysis, offset)
        return
    diagnosis = analysis.launches[analysis.groups[0].typical]
    answer.add(**namer(records_of(report))(diagnosis.launch))
    if len(report) > 1:
        answer.leave_out(f"{len(report) - 1} repeats of this typical launch: {answer.call} with launch=N")
    _verdict(answer, diagnosis, detail)


def _ranking(answer: Answer, report: Report, analysis: Analysis, offset: int) -> None:
    name = namer(records_of(report))
    rows = []
    for group in analysis.groups:
        one = analysis.launches[group.typical]
        savable = {"savable_at_most_ns" if group.is_ceiling else "savable_ns": group.savable_ns}
        rows.append(
            {**name(one.launch), "name": group.label, "launches": group.invocations, "total_ns": group.total_ns}
            | {**savable, "bound": one.bound}
            | (given(cause=one.top.cause, saving=one.top.saving) if one.top else {"at_roof": one.at_roof})
            | given(prediction_confirmed=one.prediction and one.prediction.confirmed, caveats=len(one.caveats) or None)
        )
    answer.add(launch_count=len(report), total_ns=analysis.total_ns)
    if unsettled := sum(1 for one in analysis.launches if one.unknowns):
        answer.add(launches_with_causes_unchecked=unsettled)
    answer.leave_out(f"each kernel's evidence, lines and fix: {answer.call} with its launch")
    answer.fill("kernels", rows, offset=offset)


def _verdict(answer: Answer, diagnosis: Diagnosis, detail: bool) -> None:
    answer.add(duration_ns=diagnosis.duration_ns, bound=diagnosis.bound, headline=diagnosis.headline)
    answer.add(at_roof=diagnosis.at_roof, bank_conflicts=diagnosis.bank_conflicts, **given(caveats=diagnosis.caveats))
    answer.add(**given(unchecked=[one.cause for one in diagnosis.unknowns], next_command=diagnosis.next_command))
    if prediction := diagnosis.prediction:
        answer.add(
            prediction={
                "confirmed": prediction.confirmed,
                "summary": prediction.summary,
                **given(reasons=prediction.reasons),
            }
        )
    if diagnosis.top is None:
        answer.add(**given(levers=diagnosis.levers))
    findings = [_finding(one, detail) for one in diagnosis.findings]
    answer.fill("findings", findings)
    if not detail and any(len(one.evidence) > _EVIDENCE or len(one.where) > _PLACES for one in diagnosis.findings):
        answer.leave_out(f"further evidence and lines: {answer.more}")
    points = diagnosis.roofline.points[: None if detail else 1] if diagnosis.roofline else ()
    busiest = {load.metric: 100 * load.share for load in diagnosis.loads[: None if detail else 2]}
    answer.offer(given(busiest_pct=busiest, notes=diagnosis.notes, roofline=points, known_good=diagnosis.landings[:2]))


def _finding(finding: Finding, detail: bool) -> Json:
    return {"cause": finding.cause, "saving": finding.saving, "summary": finding.summary, "fix": finding.fix} | given(
        where=[place(one) for one in finding.where[: None if detail else _PLACES]],
        evidence=cited(finding.evidence[: None if detail else _EVIDENCE]),
        next_limit=finding.next_limit,
    )
