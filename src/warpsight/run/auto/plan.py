"""Which launches ncu is to profile, and the filter that picks just those.

ncu takes one filter: a pattern of names, and which launches of each name. It starts counting those after
`--launch-skip-before-match`, so the point in the step at which it starts decides which launch of each kernel it takes.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from warpsight.model.communication import may_communicate
from warpsight.model.trace import HostKind, Mask, TraceData, WorkKind
from warpsight.program.steps import find_steps
from warpsight.readers.text.kernel_names import function_name
from warpsight.run.auto.launch_log import LaunchLog
from warpsight.run.auto.mangling import mangled_pattern, share_pattern

COVERAGE = 0.8
"""The share of the time in kernels that the profiled kernels are to cover. A judgement."""
_FIXED_S, _PASSES = 1.5, 60
"""What ncu takes for a launch of the `diagnose` preset on an H200: a fixed time, and this many times the kernel's own.
There are 27 passes, of which the patched ones are several times slower."""
_STEPS_SOUGHT = 3
_LIKE_DURATION = 2
"""Launches of one grid are taken for the same problem where their durations are within this factor. A judgement."""


class KernelVariant(NamedTuple):
    """A function, or one specialisation of it. Triton gives those one name, so their resources tell them apart."""

    name: str
    resources: tuple[int, ...]


class StepLaunch(NamedTuple):
    """One launch in a traced step. `shape` is its grid and block."""

    kernel: KernelVariant
    shape: tuple[int, ...]
    ns: int
    communicates: bool = False
    """Whether it may wait for another GPU, and so would hang if ncu replayed it."""


class ProfilingPlan(NamedTuple):
    """The flags that make ncu profile the chosen kernels, and how many launches that takes."""

    flags: Sequence[str]
    launches: int
    shares: dict[KernelVariant, float]
    """Each chosen kernel's share of the GPU's time in kernels."""


def step_launches(trace: TraceData) -> tuple[list[StepLaunch], int]:
    """The kernels of the measured steps in order of launch, and the number of those steps."""
    work, steps = trace.work, find_steps(trace)
    rows = steps.work_rows[work.kind[steps.work_rows] == WorkKind.KERNEL]
    communicates = _communicating_work(trace)
    launches = []
    for row in rows[np.argsort(work.correlation[rows], kind="stable")]:
        name, block = trace.strings[work.name[row]], work.block[row].tolist()
        has_signature = "(" in name
        resources = () if has_signature else (int(work.registers[row]), int(work.shared_bytes[row]), *block)
        shape = (*work.grid[row].tolist(), *block)
        duration_ns = int(work.end[row] - work.start[row])
        launches.append(StepLaunch(KernelVariant(name, resources), shape, duration_ns, bool(communicates[row])))
    return launches, steps.usual_count


def make_plan(
    launches: Sequence[StepLaunch],
    steps: int,
    logs: Sequence[LaunchLog],
    budget_s: float,
    is_wanted: Callable[[str], object],
) -> ProfilingPlan | None:
    """Plan for the costliest kernels up to COVERAGE, as far as the budget goes. None when there is none to profile."""
    names = {launch.kernel.name for launch in launches}
    time_ns = _replayable_time(launches, is_wanted)
    total_ns = sum(launch.ns for launch in launches if not launch.communicates) or 1
    step_length = len(launches) // steps
    chosen = _costliest(time_ns)
    while chosen:
        matched = {name for name in names for kernel in chosen if share_pattern(name, kernel.name)}
        start = _best_start(launches, step_length, chosen)
        ordinals, profiled = _ordinals_to_profile([*launches[start:], *launches[:start]], chosen, matched)
        cost_s = sum(_FIXED_S + _PASSES * launch.ns / 1e9 for launch in profiled)
        if cost_s <= budget_s or len(chosen) == 1:
            skip = _launches_before(launches[start : start + step_length], logs, repeats=steps > 1) if logs else start
            flags = _filter_flags([mangled_pattern(kernel.name, names) for kernel in chosen], ordinals, skip)
            return ProfilingPlan(flags, len(profiled), {kernel: time_ns[kernel] / total_ns for kernel in chosen})
        chosen.pop()
    return None


def _communicating_work(trace: TraceData) -> Mask:
    """Which GPU work may wait for a peer: by its own name, or by that of an operator that launched it."""
    work, host = trace.work, trace.host
    is_named = np.fromiter(map(may_communicate, trace.strings), bool, len(trace.strings))
    operators = host.of_kind(HostKind.OPERATOR) & is_named[host.name]
    is_in_operator = host.enclosing(work.call, operators) >= 0
    return np.asarray((work.collective >= 0) | is_named[work.name] | is_in_operator)


def _replayable_time(launches: Sequence[StepLaunch], is_wanted: Callable[[str], object]) -> Counter[KernelVariant]:
    """The ns in each wanted kernel. One is left out if ncu's filter could not tell it from one that communicates."""
    communicating = {launch.kernel.name for launch in launches if launch.communicates}
    allowed = {
        name
        for name in {launch.kernel.name for launch in launches}
        if is_wanted(function_name(name)) and not any(share_pattern(name, unsafe) for unsafe in communicating)
    }
    time_ns = Counter[KernelVariant]()
    for launch in launches:
        if launch.kernel.name in allowed:
            time_ns[launch.kernel] += launch.ns
    return time_ns


def _costliest(time_ns: Counter[KernelVariant]) -> list[KernelVariant]:
    chosen, covered_ns = [], 0
    for kernel, ns in time_ns.most_common():
        if covered_ns >= COVERAGE * time_ns.total():
            break
        chosen.append(kernel)
        covered_ns += ns
    return chosen


def _filter_flags(patterns: Sequence[str], ordinals: Sequence[int], skip: int) -> tuple[str, ...]:
    kernel_id = f"::regex:{'|'.join(dict.fromkeys(patterns))}:^({'|'.join(map(str, ordinals))})$"
    return ("--kernel-name-base", "mangled", "--launch-skip-before-match", str(skip), "--kernel-id", kernel_id)


def _best_start(launches: Sequence[StepLaunch], step_length: int, chosen: Collection[KernelVariant]) -> int:
    """The position in the step from which the next launch of each chosen kernel has, all told, the costliest shape."""
    if len(launches) <= step_length:  # with one step, what lies before the start would not come again
        return 0
    represented_ns = _represented_time([launch for launch in launches if launch.kernel in chosen])
    # Walking backwards, `next_worth` holds for each name the time that its next launch stands for.
    next_worth = Counter[str]()
    worth = best_worth = best_position = 0
    for position in reversed(range(min(len(launches), 2 * step_length))):
        launch = launches[position]
        worth += represented_ns[launch] - next_worth[launch.kernel.name]
        next_worth[launch.kernel.name] = represented_ns[launch]
        if position < step_length and worth >= best_worth:
            best_worth, best_position = worth, position
    return best_position


def _represented_time(launches: Sequence[StepLaunch]) -> Counter[StepLaunch]:
    """For each launch, the ns in those of its grid that last about as long. cuBLAS uses one grid for any size."""
    by_shape = defaultdict[tuple[KernelVariant, tuple[int, ...]], list[StepLaunch]](list)
    for launch in sorted(launches, key=lambda launch: launch.ns):
        by_shape[launch.kernel, launch.shape].append(launch)
    represented_ns = Counter[StepLaunch]()
    for same_shape in by_shape.values():
        durations_ns = [launch.ns for launch in same_shape]
        sums_ns = list(accumulate(durations_ns, initial=0))
        for launch in same_shape:
            first = bisect_left(durations_ns, launch.ns / _LIKE_DURATION)
            end = bisect_right(durations_ns, launch.ns * _LIKE_DURATION)
            represented_ns[launch] = sums_ns[end] - sums_ns[first]
    return represented_ns


def _ordinals_to_profile(
    launches: Sequence[StepLaunch], chosen: Sequence[KernelVariant], matched: Collection[str]
) -> tuple[list[int], list[StepLaunch]]:
    """Which launches of each name to ask for so that every chosen kernel comes, and all that ncu profiles on the way.

    `matched` holds the names that the filter's pattern lets through. Ordinals count from 1.
    """
    launches_so_far = Counter[str]()
    numbered = []
    for launch in launches:
        if launch.kernel.name in matched:
            launches_so_far[launch.kernel.name] += 1
            numbered.append((launches_so_far[launch.kernel.name], launch))
    ordinals: set[int] = set()
    last_position = 0
    for kernel in chosen:
        own = [(ordinal, position) for position, (ordinal, launch) in enumerate(numbered) if launch.kernel == kernel]
        already_asked_for = [pair for pair in own if pair[0] in ordinals]
        ordinal, position = (already_asked_for or own)[0]
        ordinals.add(ordinal)
        last_position = max(last_position, position)
    return sorted(ordinals), [launch for ordinal, launch in numbered[: last_position + 1] if ordinal in ordinals]


def _launches_before(step: Sequence[StepLaunch], logs: Sequence[LaunchLog], *, repeats: bool) -> int:
    """How many launches come before an early step like this one, in a run whose compilers find their caches full."""
    log = logs[0]
    id_of_name = {name: number for number, name in log.names.items()}
    sought = array("q", [id_of_name.get(launch.kernel.name, -1) for launch in step]).tobytes()
    logged = log.ids.tobytes()
    positions: list[int] = []
    offset = logged.find(sought, log.set_up_launches * log.ids.itemsize)
    while offset >= 0 and len(positions) < _STEPS_SOUGHT:
        positions.append(offset // log.ids.itemsize)
        offset = logged.find(sought, offset + len(sought))
    if positions:  # not the last of them, since the next run may differ a little
        position = positions[max(0, len(positions) - 2)]
    else:
        position = (log.set_up_launches + len(log.ids)) // 2 if repeats else 0
    return max(0, position - log.autotuning_launches) * len(logs)
