"""From a priced fix to its finding: the kernels that it changes, and its places in the user's code."""

from __future__ import annotations

from collections import Counter

import numpy as np

from warpsight.findings import Finding
from warpsight.model.trace import Ints, Mask, values_at
from warpsight.program.arrays import Floats
from warpsight.program.fixes.fix import ProgramTrait, StepFix
from warpsight.program.fixes.pricing import PricedStepFix
from warpsight.program.origins import EnclosingSpans, Place, is_generated
from warpsight.program.replay import StepModel
from warpsight.program.replay.mix import StepMix
from warpsight.program.results import ProgramFinding

_MAX_KERNELS_NAMED = 8
_MAX_PLACES = 3
_MAX_GROUPS_EXAMINED = 60
"""How many functions or ranges are turned into places, which bounds the cost."""
_MIN_SHARE_OF_FIRST_PLACE = 0.2
"""A place with less than this share of the heaviest one's weight is not shown. It is a judgement."""


def finding_of(priced: PricedStepFix, mix: StepMix) -> ProgramFinding:
    """Return the finding that reports this fix."""
    fix, (low, high) = priced.fix, priced.saving_range
    summary = fix.summary
    if priced.is_of_slow_steps:
        summary += f" That is in a slow step, as in {mix.slow_count} of the {mix.step_count} traced steps."
    source_lines = fix.source.lines if fix.source else ()
    return Finding(
        cause=fix.cause.name,
        title=fix.title,
        saving=round(priced.saving, 4),
        saving_range=(round(low, 4), round(high, 4)),
        basis=fix.basis,
        joint=priced.joint,
        changes_numerics=fix.changes_numerics,
        summary=summary,
        fix=fix.advice,
        evidence=fix.evidence,
        where=tuple(
            dict.fromkeys((*(_as_traced(priced.step, place) for place in fix.places), *_places(priced.step, fix)))
        )[:_MAX_PLACES],
        kernels=_kernel_names(priced.step, fix),
        launch=fix.source.launch if fix.source else None,
        lines=tuple(line for line in source_lines if not is_generated(line.file)),
    )


def _as_traced(step: StepModel, place: Place) -> Place:
    """Return the place with its file spelt as in the trace's frames, from which PyTorch strips `sys.path`."""
    parts = (place.file or "").split("/")
    for first in range(len(parts)):
        file = "/".join(parts[first:])
        if file and any(name.startswith(f"{file}(") for name in step.trace.strings):
            return place._replace(file=file)
    return place


def _kernel_names(step: StepModel, fix: StepFix) -> tuple[str, ...]:
    """Return the names of the kernels that the fix changes, the costliest first."""
    if fix.work is None:
        return ()
    kernels = fix.work & step.is_kernel
    ns_by_name = np.bincount(step.work.name[kernels], step.work.duration[kernels] + 1)  # A kernel of 0 ns counts too.
    return tuple(step.trace.strings[name] for name in np.argsort(-ns_by_name)[:_MAX_KERNELS_NAMED] if ns_by_name[name])


def _places(step: StepModel, fix: StepFix) -> tuple[Place, ...]:
    """Return the statements or functions, or else the ranges, that have most of the fix's weight."""
    has_row = fix.host_rows >= 0
    weights = fix.weights[has_row]
    spans = step.launches.origins.of(fix.host_rows[has_row])
    # Kernels are fixed where they are written, even in a library. The host's causes are fixed in the user's loop.
    group = _group_by_code(step, spans, split_by_library=fix.segments is None)
    group_weights = np.bincount(group, weights)
    place_weights = Counter[Place]()
    for number in np.argsort(-group_weights, kind="stable")[:_MAX_GROUPS_EXAMINED]:
        place = _place_of_group(step, spans, np.flatnonzero(group == number), weights)
        if fix.cause.has(ProgramTrait.IS_DISPATCH):
            place = place._replace(library=None)  # Launches are everywhere in the library, and fixed from outside it.
        place_weights[place] += group_weights[number]
    least_weight = _MIN_SHARE_OF_FIRST_PLACE * max(place_weights.values(), default=0)
    named = [(place, weight) for place, weight in place_weights.most_common() if str(place) or place.operator]
    return tuple(place for place, weight in named[:_MAX_PLACES] if weight >= least_weight)


def _group_by_code(step: StepModel, spans: EnclosingSpans, split_by_library: bool) -> Ints:
    """Return one number for all rows in the same function or, where there is no frame, in ranges of the same name."""
    names = step.trace.host.name
    frame_name, range_name = values_at(names, spans.frame), values_at(names, spans.range)
    key = np.where(frame_name >= 0, frame_name, -2 - range_name).astype(np.int64) << 32
    if split_by_library:
        key += values_at(names, spans.library) + 1
    return np.unique(key, return_inverse=True)[1]


def _place_of_group(step: StepModel, spans: EnclosingSpans, members: Ints, weights: Floats) -> Place:
    """Return the place of a group's heaviest row, without the details that most of its weight does not share."""
    names, member_weights = step.trace.host.name, weights[members]
    # Of the library's statements that the group passes through, the heaviest one is shown.
    library = np.unique(values_at(names, spans.library[members]), return_inverse=True)[1]
    in_main_statement = library == np.bincount(library, member_weights).argmax()
    heaviest = np.where(in_main_statement, member_weights, -np.inf).argmax()

    def is_shared(values: Ints | Mask) -> bool:
        return bool(member_weights[values == values[heaviest]].sum() > member_weights.sum() / 2)

    place = step.launches.origins.place(spans, members[heaviest])
    return place._replace(
        module=place.module if is_shared(values_at(names, spans.module[members])) else None,
        operator=place.operator if is_shared(values_at(names, spans.operator[members])) else None,
        library=place.library if is_shared(spans.library[members] >= 0) else None,
        backward=place.backward and is_shared(spans.backward[members]),
    )
