"""Waits of the host for the GPU that no more specific cause explains."""

from __future__ import annotations

import numpy as np

from warpsight.findings import Cause
from warpsight.model.trace import CopyDirection, Ints, Mask
from warpsight.program.arrays import Floats, mask_of, unique
from warpsight.program.fixes import needs
from warpsight.program.fixes.detection import DetectionContext, ProgramCause
from warpsight.program.fixes.fix import (
    Outlook,
    ProgramTrait,
    StepFix,
    count_evidence,
    for_vendor,
    time_evidence,
)
from warpsight.program.fixes.frameworks import advice_for
from warpsight.program.fixes.transfers import DATA_DEPENDENT_SIZE, READS_VALUE, awaited_copies
from warpsight.program.replay import ReplayTimes, StepModel
from warpsight.program.replay.frameworks import GENERATE_FRAME
from warpsight.program.replay.host_segments import MAX_JAX_DISPATCH_NS
from warpsight.program.replay.unseen_waits import MAX_RETURN_SHARE
from warpsight.support.wording import plural

# The share of the waits that one kind of operator, or small copies, must explain to be named. Both are judgements.
_MIN_OPERATOR_SHARE = 0.4
_MIN_COPY_SHARE = 0.25
_SELECTION_LEFT = (1, 0.3, 0.1)
"""The share that remains, by `Outlook`, of an operator that selects by the data, once its shapes are fixed.

It is a judgement: one masked kernel replaces the several that count, compact and gather.
"""
_TRAINER_UPLOADS = 'accelerator_config={"non_blocking": True} in TrainingArguments'


def _detect(step: StepModel, context: DetectionContext) -> StepFix | None:
    waits = context.unclaimed_waits & ~_stops_generation(step)
    if not waits.any():
        return None
    calls = step.waits.call[waits]
    operators = step.launches.origins.of(calls).operator
    copy_of_wait = awaited_copies(step)[waits]
    copies = mask_of(step.work_count, copy_of_wait[copy_of_wait >= 0]) & context.unclaimed_work
    segments = _own_segments(step, waits, operators) & context.unclaimed_segments
    selecting_operators = step.outermost_operator(operators[step.launches.rows_match(DATA_DEPENDENT_SIZE, operators)])
    selecting_segments = step.segments_during(selecting_operators) & context.unclaimed_segments
    selecting_work = selecting_segments[step.issue_segment] & context.unclaimed_work
    context.unclaimed_waits &= ~waits
    context.unclaimed_segments &= ~segments

    # Waits with no launch between them are one synchronization.
    issued_before_wait = step.issued_by(step.waits.segment)
    sync_points = unique(issued_before_wait[waits])
    is_at_last_point = issued_before_wait == sync_points[-1]

    def edit(times: ReplayTimes, outlook: Outlook) -> ReplayTimes:
        if outlook == Outlook.WORST:  # One synchronization is needed in each step.
            return times.remove_waits(waits & ~is_at_last_point)
        times = times.scale_host_time(selecting_segments, _SELECTION_LEFT[outlook])
        times = times.scale_work(selecting_work, _SELECTION_LEFT[outlook])
        return times.remove_waits(waits).scale_host_time(segments, 0).scale_work(copies, 0)

    how_often = "once" if len(sync_points) == 1 else plural(len(sync_points), "time")
    blocked_ns = (step.waits.returned - step.segments.start[step.waits.segment])[waits]
    # Each wait empties the queue, and one that also blocks for long had more to empty.
    weights = 1 + blocked_ns / max(blocked_ns.mean(), 1)
    subject, advice = _commonest_reason(step, waits, operators, copies, weights)
    return StepFix(
        CAUSE,
        edit,
        summary=f"{subject} the host wait for the GPU {how_often} per step. "
        "The queue is then empty, and the GPU idles until the host has caught up.",
        advice=for_vendor(step, advice),
        evidence=(
            count_evidence("waits", len(sync_points)),
            time_evidence("host blocked, in the trace", blocked_ns.sum()),
        ),
        host_rows=calls,
        weights=weights,
        work=copies | selecting_work,
        segments=segments,
        basis="typical" if selecting_work.any() else "counted",
    )


def _stops_generation(step: StepModel) -> Mask:
    """Return the waits in which generate() checks whether its sequences have ended. No setting removes those."""
    if "generate" not in step.frameworks:
        return np.zeros(len(step.waits.call), bool)
    spans = step.launches.origins.of(step.waits.call)
    return step.launches.rows_match(GENERATE_FRAME, np.where(spans.library >= 0, spans.library, spans.frame))


def _own_segments(step: StepModel, waits: Mask, operators: Ints) -> Mask:
    """Return the segments that disappear with these waits: their own, and those of operators that only read or copy."""
    # A long silence after an inferred wait is other work, which stays.
    blocked_ns = step.waits.awaited_end - step.segments.start[step.waits.segment]
    longest_return_ns = np.maximum(MAX_RETURN_SHARE * blocked_ns, MAX_JAX_DISPATCH_NS)
    holds_other_work = step.waits.is_inferred & (step.times.host[step.waits.segment] > longest_return_ns)
    transferring_operators = operators[step.launches.rows_match(f"{READS_VALUE}|copy_", operators)]
    own = mask_of(step.segment_count, step.waits.segment[waits & ~holds_other_work])
    return own | step.segments_during(transferring_operators)


def _commonest_reason(step: StepModel, waits: Mask, operators: Ints, copies: Mask, weights: Floats) -> tuple[str, str]:
    """Return the subject and verb of a sentence on why these calls wait, and the advice for that reason."""
    calls = step.waits.call[waits]
    if step.waits.is_inferred[waits].any() or ("jax" in step.frameworks and copies.any()):
        return (
            "Reading an array (float(), .item(), np.asarray, print) or block_until_ready() makes",
            "Keep the arrays in a list and read them every so many steps with jax.device_get, so that JAX dispatches "
            "the next step while this one runs.",
        )
    if np.average(step.launches.rows_match(DATA_DEPENDENT_SIZE, operators), weights=weights) >= _MIN_OPERATOR_SHARE:
        return (
            "An operator whose output's size depends on the data (a boolean index, nonzero, unique) makes",
            "Keep shapes fixed: use torch.where or multiply by the mask, or compute the indices once.",
        )
    if np.average(step.launches.rows_match(READS_VALUE, operators), weights=weights) >= _MIN_OPERATOR_SHARE:
        reading, advice = "Reading a tensor's value (.item(), float(), an `if`)", _reading_advice(step, calls)
        if np.average(_awaits_upload(step)[waits], weights=weights) < _MIN_COPY_SHARE:
            return f"{reading} makes", advice
        # Either kind of wait alone still empties the queue, so the saving needs both edits.
        uploads = advice_for(step, "Also upload with non_blocking=True.", trainer=f"Also set {_TRAINER_UPLOADS}.")
        return f"{reading} and uploading (.to()) make", f"{advice} {uploads}"
    if copies.sum() < _MIN_COPY_SHARE * len(calls):
        commonest_call = step.trace.strings[int(np.bincount(step.trace.host.name[calls]).argmax())]
        return (
            f"{commonest_call} makes",
            "Remove the wait: a stream already runs its work in order. Wait only where the host reads a result, and "
            "order two streams with an event.",
        )
    are_uploads = (step.work.direction[copies] == CopyDirection.HOST_TO_DEVICE).mean() > 0.5
    if not step.uses_pytorch:
        return f"Small blocking {'uploads' if are_uploads else 'downloads'} make", _copy_advice(step, are_uploads)
    if are_uploads:
        advice = "Create these tensors on the GPU once, before the loop, or upload them with non_blocking=True."
        for_trainer = f"{advice} For the batch, set {_TRAINER_UPLOADS}."
        return "Small uploads (torch.tensor(..., device=), .to()) make", advice_for(step, advice, trainer=for_trainer)
    return (
        "Small downloads (.cpu(), .tolist()) make",
        "Keep the results on the GPU and fetch many at once, or copy them to pinned memory with non_blocking=True "
        "and read them a step later.",
    )


def _awaits_upload(step: StepModel) -> Mask:
    """Return the waits that are for a copy to the GPU."""
    copy = awaited_copies(step)
    return np.asarray((copy >= 0) & (step.work.direction[copy] == CopyDirection.HOST_TO_DEVICE))


def _reading_advice(step: StepModel, calls: Ints) -> str:
    """Return the advice for reads of a value. Where a framework makes most of them, it names that one's settings."""
    advice = (
        "Keep the value on the GPU: add it up in a tensor and read that every so many steps, and replace an `if` "
        "on it with torch.where."
    )
    spans = step.launches.origins.of(calls)
    in_library = (spans.library >= 0) | step.launches.rows_match("transformers/|lightning", spans.frame)
    if (spans.frame >= 0).any() and in_library.mean() < 0.5:
        return advice
    return advice_for(
        step,
        advice,
        trainer="Set logging_nan_inf_filter=False in TrainingArguments, which reads the loss in every step, and raise "
        "logging_steps.",
        lightning="Give self.log tensors and not numbers, drop prog_bar=True, and raise the Trainer's "
        "log_every_n_steps.",
    )


def _copy_advice(step: StepModel, are_uploads: bool) -> str:
    """Return the advice for small blocking copies outside PyTorch."""
    if are_uploads:
        return advice_for(
            step,
            "Upload these values once, pass them as a kernel's arguments, or copy them with cudaMemcpyAsync.",
            cupy="Create these arrays once before the loop, and pass single numbers as Python scalars.",
            numba="Pass device arrays from cuda.to_device: a NumPy argument is copied there and back in each launch.",
        )
    return advice_for(
        step,
        "Keep the value on the GPU and fetch it less often, or copy it to pinned memory with cudaMemcpyAsync and "
        "read it an iteration later.",
        cupy="float(), .item(), .get() and an `if` on an array all wait. Keep the value in a CuPy array, and read it "
        "every so many iterations.",
        numba="copy_to_host(), indexing a device array and a NumPy argument of a kernel all wait. Keep the value in a "
        "device array, and read it every so many iterations.",
    )


CAUSE: ProgramCause = Cause(
    name="host_sync",
    title="CPU-GPU synchronization",
    meaning="A call such as .item() or cudaDeviceSynchronize drains the GPU's queue. The GPU then idles until the host "
    "has issued more work.",
    advice="Keep values on the GPU, and read them rarely or a step later.",
    detect=_detect,
    needs=(needs.CALLS, needs.WARM_STEPS),
    traits=(ProgramTrait.STARVES_GPU, ProgramTrait.EXPOSES_OTHER_CAUSES, ProgramTrait.IS_GENERAL),
)
