"""The reasons to doubt the verdict on a program."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from warpsight.model.live import SHARED_GPU_LOAD
from warpsight.model.trace import WorkKind
from warpsight.program.fixes.fix import ProgramTrait, StepFix
from warpsight.program.fixes.pricing import PricedStepFix
from warpsight.program.origins import has_sampled_stacks
from warpsight.program.ranks import JobRanks
from warpsight.program.replay import StepModel
from warpsight.program.replay.clock import ClockFit
from warpsight.program.replay.mix import StepMix
from warpsight.program.results import ProfiledKernel
from warpsight.program.steps import MeasuredSteps
from warpsight.program.steps.selection import USUAL_FACTOR
from warpsight.program.verdict.sentences import BUSY_SHARE
from warpsight.support.wording import duration, figure, listing, percent, shortened

if TYPE_CHECKING:
    from warpsight.model import LaunchRecord
    from warpsight.model.live import LiveRun

# These thresholds are judgements.
_MAX_REPLAY_ERROR = 0.03
"""The share by which the replay of a step may miss its traced time without a caveat."""
_MIN_GPU_FACTOR = 0.85
"""If the traced kernels must shrink to less than this share to fit the clocked step, they are other work."""
_MIN_REPORT_COVERAGE = 0.8
"""The share of the step's kernel time that a report should cover."""
_MAX_KERNELS_NAMED = 3
_MAX_NAME_LENGTH = 48

_FRAMEWORKS_WITHOUT_OPERATORS = {"jax": "JAX", "cupy": "CuPy", "numba": "Numba"}


def shared_gpu_caveats(other_gpu_load: float | None) -> Iterator[str]:
    """Yield a caveat if other processes used the GPU for a good share of the time."""
    if other_gpu_load is not None and other_gpu_load >= SHARED_GPU_LOAD:
        yield (
            f"Other processes kept the GPU {percent(other_gpu_load)} busy before the program started. Waiting for "
            "them inflates the times here, and can mislead the findings. Run it again on a GPU of its own."
        )


def clock_caveats(clock: ClockFit, live: LiveRun | None) -> Iterator[str]:
    """Yield a caveat for each way in which the clocked steps are unlike the traced ones, or not steady."""
    if live is None or live.step is None:
        return
    if not live.step.has_settled:
        yield "The step's time was still drifting when it was measured. A larger --budget allows a longer warm-up."
    if clock.untraced_ns:
        yield (
            f"The timed steps took {duration(clock.untraced_ns)} longer on average than the traced ones, as happens "
            "when only some steps log, evaluate or save. That counts as host time, and no fix here removes it."
        )
    if clock.gpu_factor < _MIN_GPU_FACTOR:
        yield (
            f"The traced steps' GPU work takes {figure(1 / clock.gpu_factor)} times as long as the timed steps "
            "allow, and is scaled to fit. Their shapes may differ. The kernel table is not scaled."
        )


def uneven_caveats(mix: StepMix, steps: MeasuredSteps, stall_reason: StepFix | None) -> Iterator[str]:
    """Yield a caveat if slow steps raise the mean much. `stall_reason` is the fix that explains the slowest one."""
    ratio = steps.period.mean() / mix.typical.period
    if not mix.slow_count or ratio <= USUAL_FACTOR:
        return
    verb = "takes" if mix.slow_count == 1 else "take up to"
    text = (
        f"{mix.slow_count} of {steps.count} steps {verb} {duration(steps.period.max())} in the trace, which makes the "
        f"mean {figure(ratio)} times the typical step."
    )
    if not mix.lone_stall:
        yield f"{text} The savings assume that such steps keep coming as often."
        return
    text += " It may be a one-off, and is left out: record more steps to see whether it recurs."
    yield f"{text} In that step: {stall_reason.summary} {stall_reason.advice}" if stall_reason else text


def profiler_cost_caveats(
    worthwhile: Sequence[PricedStepFix], step_range_ns: tuple[float, float], busy_ns: float
) -> Iterator[str]:
    """Yield a caveat if the first finding depends on the estimate of the profiler's cost."""
    host_may_keep_up = step_range_ns[0] < busy_ns / BUSY_SHARE < step_range_ns[1]
    if worthwhile and worthwhile[0].fix.cause.has(ProgramTrait.IS_DISPATCH) and host_may_keep_up:
        yield (
            f"Time a step without the profiler first. If it takes about {duration(busy_ns)}, the host does keep up, "
            "and fixing the first finding saves nothing."
        )


def replay_caveats(step: StepModel, replayed_ns: float) -> Iterator[str]:
    """Yield a caveat if the unedited replay misses the traced step."""
    error = replayed_ns / step.period - 1
    if abs(error) <= _MAX_REPLAY_ERROR:
        return
    text = (
        f"A replay of the step gives {duration(replayed_ns)} for the traced step of {duration(step.period)}, "
        f"{percent(abs(error))} off."
    )
    if error < 0:
        text += " At times queued work does not start: the trace lacks some work, or another process shares the GPU."
    yield f"{text} The savings are no more exact than that."


def warm_up_caveats(step: StepModel, steps: MeasuredSteps, fired: bool, is_clocked: bool) -> Iterator[str]:
    """Yield a caveat if the steps may not be those of the steady program. `fired` says that a fix is worthwhile."""
    if steps.are_cold and fired and steps.count > 1:
        yield "Every step compiles or loads code, so the rest of the host's time is not analyzed."
    elif steps.are_cold:
        yield "The step compiles or loads code, so the host's time is not analyzed. Record steps after a warm-up."
    elif steps.count == 1 and not is_clocked:
        yield "With only one step, start-up costs look like recurring ones. Record several steps, after a warm-up."
    elif steps.source == "repetition" and not steps.name and step.uses_pytorch and not len(step.waits.call):
        yield (
            "The trace has no step markers, so what is taken for a step may be one of several identical layers. "
            "The percentages hold either way."
        )


def recording_caveats(step: StepModel, job: JobRanks | None) -> Iterator[str]:
    """Yield the caveats that follow from what was recorded, and how."""
    if not step.launches.has_host_calls:
        yield "The trace has no CUDA API calls, so the reasons for idle time are unknown."
    elif step.uses_pytorch and step.recorded == ("calls",) and step.trace.format == "kineto":
        yield "Without ProfilerActivity.CPU there are no operators, and kernels are judged by their names alone."
    yield from _framework_caveats(step)
    if step.gpus_take_turns:
        yield (
            "The process's GPUs work in turn, and count as one here. Use one GPU if the model fits, "
            'since device_map="auto" only splits its layers. Otherwise pipeline micro-batches, or split each layer '
            "with tensor parallelism."
        )
    elif (step.work.device != step.device).any():
        yield f"The process uses several GPUs. The shares of the step are those of the busiest, GPU {step.device}."
    if (step.work.kind == WorkKind.GRAPH).any():
        yield "The kernels inside graphs were not traced. To see them, record with nsys --cuda-graph-trace=node."
    if job:
        yield from job.caveats()
    elif step.is_collective.any():
        yield "A collective's time includes waiting for other ranks. Give a folder of all ranks to find a straggler."


def _framework_caveats(step: StepModel) -> Iterator[str]:
    """Yield what a trace of JAX, CuPy or Numba does not show."""
    names = [name for framework, name in _FRAMEWORKS_WITHOUT_OPERATORS.items() if framework in step.frameworks]
    if not names:
        return
    text = (
        f"A trace of {listing(names)} has no operators or shapes, so precision, padding, attention and fusion are "
        "judged only as far as the kernels' names show them."
    )
    if has_sampled_stacks(step.trace):
        text += " Lines come from a sample of the stack each millisecond, and can miss a shorter statement."
    if step.waits.is_inferred.any():
        text += " JAX waits without a CUDA call, so a wait is inferred where the host idles until the GPU is done."
    yield text


def report_caveats(
    step: StepModel, report: Sequence[LaunchRecord], profiled: Sequence[ProfiledKernel], other_shapes: Sequence[str]
) -> Iterator[str]:
    """Yield a caveat if an ncu report holds too few of the step's kernels, or holds `other_shapes` of them only."""
    if not report:
        return
    covered_ns = sum(kernel.step_calls * kernel.warm_ns for kernel in profiled)
    total_ns = step.work.duration[step.is_kernel & ~step.is_collective].sum()
    if other_shapes:
        names = listing(shortened(name, _MAX_NAME_LENGTH) for name in other_shapes[:_MAX_KERNELS_NAMED])
        yield f"The report has {names} only with other launch shapes than the step's, so those are not used."
    elif not profiled:
        yield "No launch in the report matches a kernel of the step. Is the report from the same program?"
    if profiled and covered_ns < _MIN_REPORT_COVERAGE * total_ns:
        yield f"The report covers only {percent(covered_ns / total_ns)} of the step's kernel time."
