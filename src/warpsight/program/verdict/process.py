"""One process's trace, from its steps to its verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from warpsight.findings import WORTHWHILE, Unknown
from warpsight.model.trace import TraceData, WorkKind
from warpsight.program.causes import CAUSES
from warpsight.program.fixes.detection import find_fixes, unknown_without_gpu_work
from warpsight.program.fixes.fix import ProgramTrait, StepFix
from warpsight.program.fixes.fix_replay import FixReplay
from warpsight.program.fixes.pricing import StepPricer
from warpsight.program.kernels import KernelGroup, kernel_table
from warpsight.program.ranks import HostProblem, JobRanks, RankSummary, rank_times, usual_collective_ns
from warpsight.program.replay import StepModel
from warpsight.program.replay.clock import ClockFit, fit_to_clock
from warpsight.program.replay.mix import StepMix
from warpsight.program.results import ProfiledKernel, ProgramDiagnosis, ProgramFinding, RankTimes
from warpsight.program.steps import LaunchOrder, MeasuredSteps, find_steps
from warpsight.program.steps.selection import USUAL_FACTOR
from warpsight.program.verdict.breakdown import busy_ns_of, busy_part_ns, mean_breakdown
from warpsight.program.verdict.caveats import (
    clock_caveats,
    profiler_cost_caveats,
    recording_caveats,
    replay_caveats,
    report_caveats,
    shared_gpu_caveats,
    uneven_caveats,
    warm_up_caveats,
)
from warpsight.program.verdict.findings import finding_of
from warpsight.program.verdict.sentences import conclusion, headline, is_near_roof, next_limit_text, steps_text
from warpsight.program.verdict.timeline import step_timeline
from warpsight.support.averages import median

if TYPE_CHECKING:
    from warpsight.model import LaunchRecord


def diagnose_process(
    trace: TraceData, step_name: str | None = None, report: Sequence[LaunchRecord] = (), job: JobRanks | None = None
) -> ProgramDiagnosis:
    """Return the verdict on the trace of one process.

    `step_name` names the range, function or module that makes a step. `report` has launches that ncu profiled, and
    `job` has the other processes.
    """
    kernel_count, kernel_ns = _kernel_totals(trace)
    without_steps = ProgramDiagnosis(
        file=trace.path,
        device=None,
        kernel_count=kernel_count,
        kernel_ns=kernel_ns,
        headline="The trace holds no GPU work, so there is no verdict.",
        world_size=trace.world_size,
        warnings=trace.warnings,
        losses=_losses(trace),
    )
    if not len(trace.work):
        return replace(without_steps, unknowns=tuple(unknown_without_gpu_work(CAUSES.values())))

    launches = LaunchOrder(trace)
    steps = find_steps(launches, step_name)
    mix = StepMix(launches, steps)
    typical = mix.typical
    clock = fit_to_clock(mix, steps)
    fixes_by_step, unknowns = _detect(mix.models, job)
    profiled, other_shapes = _add_report_fixes(report, typical, fixes_by_step)
    replay = FixReplay(mix, fixes_by_step, clock)
    prices = StepPricer(replay).prices()
    findings = tuple(finding_of(priced, mix) for priced in prices.fixes)
    worthwhile = [priced for priced in prices.fixes if priced.saving >= WORTHWHILE or priced.joint]

    timed = _with_step_times(without_steps, mix, replay, clock)
    breakdown = mean_breakdown(mix, round(replay.step_ns))
    kernels = kernel_table(trace, steps.work_rows, steps.usual_count, launches.origins)
    slow_step_savings, stall_reason = _judge_slowest_step(mix, replay)
    is_judged = _is_judged_whole(mix, steps, clock) and not prices.next_limit
    is_healthy = is_judged and not worthwhile and not typical.gpus_take_turns
    replayed_ns = typical.replay_as_traced()
    return replace(
        timed,
        device=typical.gpu.name,
        headline=headline(worthwhile, breakdown, is_judged, typical.gpus_take_turns),
        conclusion=conclusion(kernels, profiled, breakdown) if is_healthy else next_limit_text(prices.next_limit),
        steps=steps.count,
        step_source=steps.source,
        steps_text=steps_text(steps),
        step_samples=steps.samples,
        replayed_step_ns=round(replayed_ns),
        gpu_busy_ns=busy_part_ns(breakdown),
        breakdown=tuple(part for part in breakdown if part.ns),
        findings=findings,
        unknowns=_unless_fired(unknowns, findings),
        slow_step_savings_ns=slow_step_savings,
        plan=prices.plan,
        floor_ns=round(prices.floor_ns),
        kernels=kernels,
        to_profile=_kernel_to_profile(kernels, findings, profiled),
        profiled=profiled,
        timeline=step_timeline(typical, fixes_by_step[typical], [priced.fix for priced in prices.fixes]),
        rank=job.described_rank if job else trace.rank,
        ranks=_ranks(typical, job),
        caveats=(
            *shared_gpu_caveats(trace.live.other_gpu_load if trace.live else None),
            *(clock_caveats(clock, trace.live) if clock else uneven_caveats(mix, steps, stall_reason)),
            *profiler_cost_caveats(worthwhile, replay.step_range_ns, busy_part_ns(breakdown)),
            *replay_caveats(typical, replayed_ns),
            *warm_up_caveats(typical, steps, fired=bool(worthwhile), is_clocked=clock is not None),
            *recording_caveats(typical, job),
            *report_caveats(typical, report, profiled, other_shapes),
        ),
        recorded=typical.recorded,
    )


def _with_step_times(
    diagnosis: ProgramDiagnosis, mix: StepMix, replay: FixReplay, clock: ClockFit | None
) -> ProgramDiagnosis:
    """Return the diagnosis with the times of the mean step and of the typical one."""
    usual = mix.groups[0].models
    # No traced step holds the untraced time, so a gate sees it only if the typical step does.
    typical_ns = round(median(model.unprofiled_ns for model in usual) + (clock.untraced_ns if clock else 0))
    return replace(
        diagnosis,
        traced_step_ns=mix.typical.period,
        step_ns=round(replay.step_ns),
        step_is_measured=clock is not None,
        clock_records_kernels=clock is not None and clock.records_kernels,
        step_range_ns=(round(replay.step_range_ns[0]), round(replay.step_range_ns[1])),
        typical_step_ns=typical_ns,
        typical_busy_ns=min(round(median(map(busy_ns_of, usual))), typical_ns),
    )


def _is_judged_whole(mix: StepMix, steps: MeasuredSteps, clock: ClockFit | None) -> bool:
    """Return whether the causes were asked about all of the program's time, so that finding none means something."""
    if not mix.typical.launches.has_host_calls or steps.are_cold:
        return False
    if clock:
        return not clock.untraced_ns
    return mix.lone_stall is None or steps.period.mean() <= USUAL_FACTOR * mix.typical.period


def _unless_fired(unknowns: dict[str, Unknown], findings: Sequence[ProgramFinding]) -> tuple[Unknown, ...]:
    """Return the unknown causes in their order, without those that fired in another step."""
    fired = {finding.cause for finding in findings if finding.launch is None}
    return tuple(unknowns[name] for name in CAUSES if name in unknowns and name not in fired)


def summarise_process(step_name: str | None, trace: TraceData) -> RankSummary:
    """Return what is needed of one process to set it beside the other ranks."""
    kernel_count, kernel_ns = _kernel_totals(trace)
    summary = RankSummary(
        file=trace.path,
        process=process_id(trace),
        rank=trace.rank,
        world_size=trace.world_size,
        kernel_count=kernel_count,
        kernel_ns=kernel_ns,
        warnings=trace.warnings,
        losses=_losses(trace),
        times=None,
        collective_ns={},
        host_problems={},
    )
    if not len(trace.work):
        return summary
    launches = LaunchOrder(trace)
    steps = find_steps(launches, step_name)
    mix = StepMix(launches, steps, usual_only=True)
    models = mix.models
    fixes_by_step: dict[StepModel, list[StepFix]] = {model: [] for model in models}
    fixes_by_step[mix.typical], _ = find_fixes(CAUSES.values(), mix.typical)
    host_savings = FixReplay(mix, fixes_by_step, None).host_savings_ns(mix.typical)
    host_problems = {
        fix.cause.name: HostProblem(saving_ns, fix.summary, fix.cause.has(ProgramTrait.EXPOSES_OTHER_CAUSES))
        for fix, saving_ns in sorted(host_savings, key=lambda saving: saving[1])  # A cause's best fix comes last.
    }
    return summary._replace(
        times=rank_times(models[0]), collective_ns=usual_collective_ns(models), host_problems=host_problems
    )


def process_id(trace: TraceData) -> int | None:
    """Return the id of the process whose trace this is, or None if it has no GPU work."""
    return int(trace.work.process[0]) if len(trace.work) else None


def _kernel_totals(trace: TraceData) -> tuple[int, int]:
    """Return the number of the trace's kernels, and their time in ns."""
    durations = trace.work.duration[trace.work.kind == WorkKind.KERNEL]
    return len(durations), int(durations.sum())


def _losses(trace: TraceData) -> tuple[str, ...]:
    return tuple(loss.message for loss in trace.losses)


def _detect(
    models: Sequence[StepModel], job: JobRanks | None
) -> tuple[dict[StepModel, list[StepFix]], dict[str, Unknown]]:
    """Return the fixes of each step, and by name the causes that are unknown in any of the steps."""
    causes = list(CAUSES.values())
    fixes_by_step = {}
    unknowns: dict[str, Unknown] = {}
    for model in models:
        fixes_by_step[model], step_unknowns = find_fixes(causes, model, job)
        for unknown in step_unknowns:
            unknowns.setdefault(unknown.cause, unknown)
    return fixes_by_step, unknowns


def _add_report_fixes(
    report: Sequence[LaunchRecord], typical: StepModel, fixes_by_step: dict[StepModel, list[StepFix]]
) -> tuple[tuple[ProfiledKernel, ...], list[str]]:
    """Append the fixes of the report's kernels to each step's.

    Return the typical step's kernels that the report holds, and the names of those that it holds only in other shapes.
    """
    if not report:
        return (), []
    # This imports the whole analysis of kernels, which a trace alone does not need.
    from warpsight.program.fixes.from_report import ReportMatcher

    matcher = ReportMatcher(report)
    for model, fixes in fixes_by_step.items():
        fixes += matcher.fixes(model, fixes)
    return matcher.profiled_kernels(typical), matcher.only_in_other_shapes(typical)


def _judge_slowest_step(mix: StepMix, replay: FixReplay) -> tuple[dict[str, float], StepFix | None]:
    """Return the ns that each of the host's causes costs the slowest step, and the fix that explains it, if any."""
    if not mix.slow_count:
        return {}, None
    slowest = max(mix.models, key=lambda model: model.period)
    savings = sorted(replay.host_savings_ns(slowest), key=lambda saving: saving[1])  # The best fix comes last.
    explains_most = bool(savings) and savings[-1][1] > (slowest.unprofiled_ns - mix.typical.unprofiled_ns) / 2
    return {fix.cause.name: saving_ns for fix, saving_ns in savings}, savings[-1][0] if explains_most else None


def _ranks(step: StepModel, job: JobRanks | None) -> tuple[RankTimes, ...]:
    if job:
        return tuple(job.ranks) if job.is_one_job else ()
    return (rank_times(step),) if step.is_collective.any() else ()


def _kernel_to_profile(
    kernels: Sequence[KernelGroup], findings: Sequence[ProgramFinding], profiled: Sequence[ProfiledKernel]
) -> KernelGroup | None:
    """Return the costliest kernel that no fix replaces and the report lacks. One near its roof is the last resort."""
    settled = {kernel.name for kernel in profiled}
    for finding in findings:
        if finding.worthwhile:
            settled.update(finding.kernels)
    least_ns = WORTHWHILE * sum(kernel.step_ns for kernel in kernels)
    can_profile = [kernel for kernel in kernels if kernel.command and kernel.step_calls]
    candidates = [kernel for kernel in can_profile if kernel.name not in settled and kernel.step_ns > least_ns]
    if not candidates and not profiled:
        candidates = can_profile[:1]
    return min(candidates, key=lambda kernel: is_near_roof(kernel.roof), default=None)
