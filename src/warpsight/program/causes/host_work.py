"""Long stretches in which the host launches nothing, such as loading data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from warpsight.findings import Cause
from warpsight.model import Evidence
from warpsight.model.trace import HostKind, Ints, Mask
from warpsight.program.arrays import Floats, mask_of, unique
from warpsight.program.fixes import needs
from warpsight.program.fixes.detection import DetectionContext, ProgramCause
from warpsight.program.fixes.fix import Outlook, ProgramTrait, StepFix, count_evidence, time_evidence
from warpsight.program.fixes.frameworks import advice_for, static_cache_edit
from warpsight.program.fixes.host_stretches import long_stretches, segments_in_launching_operators
from warpsight.program.fixes.transfers import awaited_copies, total_bytes
from warpsight.program.origins import Place, has_sampled_stacks
from warpsight.program.replay import ReplayTimes, StepModel
from warpsight.support.wording import duration, plural, quantity

if TYPE_CHECKING:
    from warpsight.model.live import LoaderUse

_PLANNING_OPERATOR = r"^aten::(?:add|b|badd|_scaled_)?b?mm$|cudnn|convolution|^Torch-Compiled Region"
"""These operators choose or build a kernel when they meet a new shape."""
_SAVING_FRAME = r"torch/serialization\.py\(\d+\): save$|safetensors/torch\.py\(|: _?save_checkpoint$"
_COUNTING_FRAME = r"transformers/trainer\.py\(\d+\): floating_point_ops$"
# These constants are judgements. Triples are the share of the time that remains after the fix, by `Outlook`.
_TIME_LEFT = (0.4, 0.02, 0)
_MESSAGING_TIME_LEFT = (1, 0.5, 0)
_WORKERS_WAIT_LEFT = (0.7, 0.2, 0)
"""More workers help only as far as the machine has cores for them."""
_MIN_PACING_SHARE = 0.3
"""Workers that a step waits for during this share of its time are the limit, however quick the rest becomes."""
_SAMPLES_PER_SEGMENT = 16
"""How many times the sampled stack is read in each long segment, to find its statements."""


def _detect(step: StepModel, context: DetectionContext) -> list[StepFix]:
    fixes = (_loader_fix(step, context), _round_trip_fix(step, context), _other_work_fix(step, context))
    return [_with_known_work(step, fix) for fix in fixes if fix]


def _with_known_work(step: StepModel, fix: StepFix) -> StepFix:
    """Return the fix with advice of its own if the stacks show that most of its time is work of a well-known kind."""
    assert fix.segments is not None
    host_ns = np.where(fix.segments, step.times.host, 0.0)

    def is_mostly_in(pattern: str) -> bool:
        frames = step.launches.spans(pattern, HostKind.FRAME)
        return bool(len(frames) and host_ns[step.segments_during(frames)].sum() > host_ns.sum() / 2)

    if is_mostly_in(_SAVING_FRAME):
        advice = advice_for(
            step,
            "Save less often, or write in the background with torch.distributed.checkpoint.async_save.",
            trainer="Raise save_steps in TrainingArguments.",
            lightning="Raise ModelCheckpoint's every_n_train_steps, or give the Trainer the plugin AsyncCheckpointIO.",
        )
        return fix._replace(advice=advice, shared_edit="Saving checkpoints")
    if is_mostly_in(_COUNTING_FRAME):
        return fix._replace(
            advice="Trainer counts the model's parameters in every step, only to log total_flos. In a subclass, make "
            "floating_point_ops return 0."
        )
    return fix


def _loader_fix(step: StepModel, context: DetectionContext) -> StepFix | None:
    segments = step.is_loading & context.unclaimed_segments
    if not segments.any():
        return None
    context.unclaimed_segments &= ~segments
    wait_ns = step.times.host[segments].sum()
    has_workers = bool(step.launches.rows_match("MultiProcessing", step.loader_spans).any())
    time_left = _WORKERS_WAIT_LEFT if has_workers else _TIME_LEFT
    summary = f"The host waits {duration(wait_ns)} for the DataLoader."
    advice = _loader_advice(step, has_workers)
    loader = _slowest_loader(step)
    if loader is None or loader.is_stream is not False:
        advice += " An IterableDataset must split its data by get_worker_info(), or each worker yields all of it."
    fix = _stretch_fix(step, segments, time_left, summary, advice)
    created = loader.where if loader else None
    return fix._replace(
        own_title="DataLoader stalls",
        sets_pace=has_workers and wait_ns > _MIN_PACING_SHARE * step.unprofiled_ns,
        places=(Place(created.file, created.line, created.function),) if created else (),
    )


def _slowest_loader(step: StepModel) -> LoaderUse | None:
    """Return the DataLoader that the clocked steps waited for longest, if the program ran under `run --auto`."""
    loaders = step.trace.live.loaders if step.trace.live else ()
    return max(loaders, key=lambda loader: loader.wait_ns, default=None)


def _round_trip_fix(step: StepModel, context: DetectionContext) -> StepFix | None:
    downloads, segments = context.round_trip_downloads, context.round_trip_segments
    if not downloads.any():
        return None
    copy_of_wait = awaited_copies(step)
    waits = (copy_of_wait >= 0) & downloads[copy_of_wait]
    summary = (
        f"The host downloads {quantity(total_bytes(step, downloads), 'byte')} in "
        f"{duration(step.times.duration[downloads].sum())}, and then works for "
        f"{duration(step.times.host[segments].sum())} while the GPU has nothing to do."
    )
    advice = (
        "Do this work on the GPU, and download only its result, every so many steps. If it must run on the host, hand "
        "it to another thread or process."
    )
    fix = _stretch_fix(step, segments, _TIME_LEFT, summary, advice)
    calls = mask_of(step.segment_count, np.r_[step.issue_segment[downloads], step.waits.segment[waits]])

    def edit(times: ReplayTimes, outlook: Outlook) -> ReplayTimes:
        times = fix.edit(times, outlook)
        if outlook == Outlook.WORST:  # The work moves to another thread, and the downloads stay.
            return times
        times = times._replace(latency=np.where(downloads, 0.0, times.latency))
        return times.scale_work(downloads, 0).scale_host_time(calls, 0).remove_waits(waits)

    evidence = (*fix.evidence, Evidence("downloaded", total_bytes(step, downloads), "byte"))
    return fix._replace(edit=edit, work=downloads, evidence=evidence, own_title="CPU work on downloaded results")


def _other_work_fix(step: StepModel, context: DetectionContext) -> StepFix | None:
    segments = long_stretches(step, context.unclaimed_segments)
    if not segments.any():
        return None
    context.unclaimed_segments &= ~segments
    host_ns = step.times.host
    total_ns = host_ns[segments].sum()
    message_spans = step.spans(r"^MPI_|^gloo:", HostKind.ANNOTATION, HostKind.OPERATOR)
    messaging_ns = host_ns[segments & step.segments_during(message_spans)].sum()
    is_planning = segments_in_launching_operators(step) & step.segments_matching(_PLANNING_OPERATOR)
    planning_ns = host_ns[segments & is_planning].sum()
    if messaging_ns > total_ns / 2:
        summary = (
            f"The host spends {duration(messaging_ns)} sending messages or waiting for them, and launches nothing."
        )
        advice = "Exchange with non-blocking calls while kernels run, or straight between the GPUs. Check the peer too."
        return _stretch_fix(step, segments, _MESSAGING_TIME_LEFT, summary, advice)
    if planning_ns > total_ns / 2:
        summary = f"Operators spend {duration(total_ns)} of CPU time on setup, as they do for each new shape."
        advice = "Warm up before measuring, and keep shapes fixed or pad them to a few sizes."
        return _stretch_fix(step, segments, _TIME_LEFT, summary, advice)._replace(shared_edit=static_cache_edit(step))
    stretches = plural(len(unique(step.next_work[segments])), "stretch")
    summary = f"The host spends {duration(total_ns)} without launching anything, in {stretches}."
    return _stretch_fix(step, segments, _TIME_LEFT, summary, _general_advice(step, segments))


def _stretch_fix(
    step: StepModel, segments: Mask, time_left: tuple[float, float, float], summary: str, advice: str
) -> StepFix:
    """Return a fix that leaves these segments the share of their time in `time_left`."""
    host_rows, weights = _spans_of(step, segments)
    return StepFix(
        CAUSE,
        lambda times, outlook: times.scale_host_time(segments, time_left[outlook]),
        summary,
        advice,
        evidence=(
            time_evidence("host time without a launch", step.times.host[segments].sum()),
            count_evidence("stretches", len(unique(step.next_work[segments]))),
        ),
        host_rows=host_rows,
        weights=weights,
        segments=segments,
    )


def _spans_of(step: StepModel, segments: Mask) -> tuple[Ints, Floats]:
    """Return the host's rows of the spans in which these segments' time is spent, and the ns of each."""
    host_ns = step.times.host[segments]
    if not has_sampled_stacks(step.trace):
        return step.segments.active_span[segments], host_ns
    # A segment that holds a wait has its own time at its end, so the samples count back from there.
    shares = (np.arange(_SAMPLES_PER_SEGMENT) + 0.5) / _SAMPLES_PER_SEGMENT
    own_ns = np.minimum(host_ns, step.segments.duration[segments])
    times = step.segments.edges[1:][segments, None] - (own_ns[:, None] * shares).astype(int)
    return step.launches.origins.sampled_frame_at(times.ravel()), np.repeat(host_ns, _SAMPLES_PER_SEGMENT)


def _loader_advice(step: StepModel, has_workers: bool) -> str:
    if not has_workers:
        return advice_for(
            step,
            "Load in worker processes: give the DataLoader num_workers, with persistent_workers=True.",
            trainer="Set dataloader_num_workers and dataloader_persistent_workers=True in TrainingArguments.",
            lightning="In train_dataloader(), give the DataLoader num_workers, with persistent_workers=True.",
        )
    slowest = _slowest_loader(step)
    setting = advice_for(step, "num_workers", trainer="dataloader_num_workers in TrainingArguments")
    if slowest and slowest.num_workers:
        setting += f" above {slowest.num_workers}"
    advice = f"The workers do not keep up: raise {setting}, or decode and augment ahead of time or on the GPU."
    if slowest and slowest.persistent_workers is False:
        advice += " With short epochs, persistent workers also save starting them again."
    return advice


def _general_advice(step: StepModel, segments: Mask) -> str:
    advice = "Do this work ahead of time, in another thread or process, or on the GPU."
    if "stacks" in step.recorded:
        return advice
    if step.uses_pytorch and step.trace.format == "kineto":
        return f"{advice} Record with with_stack=True to see which function it is."
    if not step.uses_pytorch and (step.segments.active_span[segments] < 0).all():
        return f"{advice} NVTX ranges around the host's phases would show which it is."
    return advice


CAUSE: ProgramCause = Cause(
    name="host_work",
    title="CPU work between launches",
    meaning="The host spends long stretches on work that launches nothing, such as loading data, and the GPU idles.",
    advice="Do that work ahead of time, in other processes, or on the GPU.",
    detect=_detect,
    needs=(needs.CALLS, needs.WARM_STEPS),
    traits=(ProgramTrait.STARVES_GPU, ProgramTrait.IS_GENERAL),
)
