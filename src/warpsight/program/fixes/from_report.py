"""An ncu report's launches matched to a step's kernels, and their findings as fixes of that step."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from warpsight.findings import Finding
from warpsight.kernel.diagnosis import CAUSES, diagnose
from warpsight.metrics.names import DURATION, REGISTERS
from warpsight.model import LaunchRecord, Location
from warpsight.model.trace import Mask, values_at
from warpsight.program.arrays import is_in, unique
from warpsight.program.fixes.fix import Outlook, ReportSource, StepFix, count_evidence, time_evidence
from warpsight.program.kernels.operator_work import operator_work
from warpsight.program.replay import ReplayTimes, StepModel
from warpsight.program.results import ProfiledKernel
from warpsight.readers.text.kernel_names import function_name
from warpsight.support.wording import duration, percent, plural

_MAX_FINDINGS_PER_KERNEL = 2
_SHORTEST_KERNEL_NS = 1500
"""No fix is taken to make a kernel shorter than this. It is a judgement."""
_COLD_TO_WARM_RANGE = (0.5, 3.0)
"""The least and the most that ncu's duration can be, as a multiple of the trace's, for the same problem.

It is a judgement. ncu flushes the caches and may lower the clock, so its launches are rarely the quicker ones.
"""
_DURATION_SLACK_NS = 5000
"""This is added to both durations first, because a short launch is mostly ncu's own overhead. It is a judgement."""
_MIN_BLOCKS_TO_SHOW_SIZE = 16_384
"""A grid this large follows the problem's size, and not the GPU's or the batch's. It is a judgement.

Where none of its launches takes about as long as ncu's, the reason is more likely another GPU or clock.
"""
# The two demanglers spell types, lambdas and parameters differently, but agree on a template's names and numbers.
_TEMPLATE_NAME = re.compile(
    r"\b(?!T\d+\b|unnamed\b|instance\b|operator\b|lambda\b|unsigned\b|bool\b|long\b|void\b)[A-Za-z_]\w{3,}"
)
_TEMPLATE_NUMBER = re.compile(r"(?<=[<,) ])(\d+|true|false)(?=[a-zA-Z]*\s*[,>])")


class _TracedKernel(NamedTuple):
    """What a trace records of a launch. A number that it does not record is -1."""

    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    registers: int


class _DataSizes(NamedTuple):
    """What a trace tells of the size of a launch's data, as the arguments of `diagnose`."""

    footprint_bytes: float | None
    argument_bytes: float | None


class ReportMatcher:
    """Matches the launches of ncu reports to a step's kernels. A launch is diagnosed only once it has matched."""

    def __init__(self, launches: Sequence[LaunchRecord]) -> None:
        self._launches = [launch for launch in launches if launch.kind == "kernel"]
        self._positions_by_function = defaultdict(list)
        for position, launch in enumerate(self._launches):
            self._positions_by_function[function_name(launch.name)].append(position)
        self._sizes: dict[int, _DataSizes] = {}
        """By a launch's position, the size of its data, from the first step in which it matched."""
        self._diagnosis = cache(lambda position: diagnose(self._launches[position], **self._sizes[position]._asdict()))
        self._same_code = cache(self._find_same_code)

    def profiled_kernels(self, step: StepModel) -> tuple[ProfiledKernel, ...]:
        """Return the step's kernels that the reports hold, the costliest first."""
        matches = sorted(self._matches(step).items(), key=lambda match: -step.work.duration[match[1]].sum())
        return tuple(
            ProfiledKernel(
                name=step.trace.strings[step.work.name[work][0]],
                launch=self._diagnosis(position).index,
                same_shape=True,
                step_calls=int(work.sum()),
                warm_ns=float(step.work.duration[work].mean()),
                diagnosis=self._diagnosis(position),
            )
            for position, work in matches
        )

    def only_in_other_shapes(self, step: StepModel) -> list[str]:
        """Return the functions of the step whose code the reports hold, but in none of the step's shapes."""
        matched = {function_name(self._launches[position].name) for position in self._matches(step)}
        with_same_code = [function_name(kernel.name) for kernel, _ in _configurations(step) if self._same_code(kernel)]
        return [function for function in dict.fromkeys(with_same_code) if function not in matched]

    def fixes(self, step: StepModel, program_fixes: Sequence[StepFix]) -> list[StepFix]:
        """Return the matched launches' findings as fixes, except those already in `program_fixes`."""
        fixes = []
        for position, work in self._matches(step).items():
            priced_findings = [finding for finding in self._diagnosis(position).findings if finding.saving]
            for finding in priced_findings[:_MAX_FINDINGS_PER_KERNEL]:
                if not _is_known(program_fixes, finding.cause, work):
                    fixes.append(self._fix(step, position, finding, work))
        return fixes

    def _matches(self, step: StepModel) -> dict[int, Mask]:
        """Return the step's work that each launch stands for, by the launch's position."""
        matches = defaultdict[int, Mask](lambda: np.zeros(step.work_count, bool))
        for kernel, work in _configurations(step):
            same_grid = [
                position for position in self._same_code(kernel) if self._launches[position].grid == kernel.grid
            ]
            shared = list(self._by_duration(step, same_grid, work))
            if same_grid and not shared and prod(kernel.grid) >= _MIN_BLOCKS_TO_SHOW_SIZE:
                shared = [(same_grid[0], work)]
            for position, own_work in shared:
                matches[position] |= own_work
        for position, work in matches.items():
            if position not in self._sizes:
                self._sizes[position] = _DataSizes(_footprint_bytes(step, work), _argument_bytes(step, work))
        return matches

    def _by_duration(self, step: StepModel, positions: list[int], work: Mask) -> Iterator[tuple[int, Mask]]:
        """Share work of one grid among these launches by its duration, since one grid can serve many problem sizes.

        The first launch that is near enough takes a kernel. Work that none is near is of another size.
        """
        warm_ns = step.work.duration
        for position in positions:
            cold = self._launches[position].metrics.get(DURATION)
            is_near = work
            if cold and isinstance(cold.value, float | int):
                ratio = (cold.value + _DURATION_SLACK_NS) / (warm_ns + _DURATION_SLACK_NS)
                is_near = work & (ratio > _COLD_TO_WARM_RANGE[0]) & (ratio < _COLD_TO_WARM_RANGE[1])
            if is_near.any():
                yield position, is_near
                work = work & ~is_near
            if not work.any():
                return

    def _find_same_code(self, kernel: _TracedKernel) -> list[int]:
        """Return the positions of the launches that run this kernel's code, with its template's numbers if any has."""
        namesakes = self._positions_by_function.get(function_name(kernel.name), ())
        candidates = [position for position in namesakes if _may_be_same_code(kernel, self._launches[position])]
        exact = [position for position in candidates if not _numbers_differ(kernel, self._launches[position])]
        return exact or candidates

    def _fix(self, step: StepModel, position: int, finding: Finding[Location], work: Mask) -> StepFix:
        """Return a fix that applies a launch's saving to the warm durations of `work` in the trace."""
        diagnosis, before_ns = self._diagnosis(position), step.times.duration
        saving = finding.saving or 0.0
        low, high = finding.saving_range or (saving / 2, saving)
        after_ns = [np.maximum(before_ns * (1 - share), _SHORTEST_KERNEL_NS) for share in (low, saving, high)]

        def edit(times: ReplayTimes, outlook: Outlook) -> ReplayTimes:
            # Two fixes of one kernel overlap, so the better one counts, and not their product.
            return times._replace(
                duration=np.where(work, np.minimum(times.duration, after_ns[outlook]), times.duration)
            )

        calls = f"The step has {plural(work.sum(), 'call')} of {duration(before_ns[work].mean())}"
        if diagnosis.duration_ns:
            calls += f" ({duration(diagnosis.duration_ns)} under ncu)"
        return StepFix(
            CAUSES[finding.cause],
            edit,
            summary=f"{calls}, and the fix saves {percent(saving)} of that. {finding.summary}",
            advice=finding.fix,
            evidence=(
                count_evidence("launches", work.sum()),
                time_evidence("their time", before_ns[work].sum()),
                *finding.evidence,
            ),
            host_rows=step.call[work],
            weights=before_ns[work],
            work=work,
            changes_numerics=finding.changes_numerics,
            source=ReportSource(f"{finding.title} in {diagnosis.name}", diagnosis.index, position, finding.where),
            basis=finding.basis or "typical",
        )


def _configurations(step: StepModel) -> Iterator[tuple[_TracedKernel, Mask]]:
    """Yield each distinct launch of a kernel in the step, with the work that is such a launch."""
    work = step.work
    columns = np.c_[work.name, work.registers, work.grid, work.block]
    configurations, configuration_of_work = np.unique(columns, axis=0, return_inverse=True)
    for index, (name, registers, *sizes) in enumerate(configurations.tolist()):
        kernel = _TracedKernel(step.trace.strings[name], tuple(sizes[:3]), tuple(sizes[3:]), registers)
        yield kernel, (configuration_of_work.ravel() == index) & step.is_kernel


def _footprint_bytes(step: StepModel, work: Mask) -> float | None:
    """Return the bytes of the inputs and outputs of this work's kernel, if its operators' shapes leave no doubt.

    Too small a figure would invent re-reads. So each operator must launch only this kernel, and all must agree.
    """
    host, operators = step.trace.host, step.operator[work]
    records = values_at(host.arguments, operators)
    launch_count = (is_in(step.operator, operators) & step.is_kernel).sum()
    is_reduction = step.kernels_matching("(?i)reduce")[work].any()  # Its output is not counted.
    if records.min() < 0 or is_reduction or launch_count != len(unique(operators)):
        return None
    footprints = set()
    for name, record in set(zip(host.name[operators].tolist(), records.tolist(), strict=True)):
        required = operator_work(step.trace.strings[name], step.trace.arguments[record])
        # A convolution's workspace is not counted, nor what attention keeps for its backward pass.
        if required is None or required.at_least or required.kind not in ("product", "elementwise"):
            return None
        footprints.add(required.bytes)
    return footprints.pop() if len(footprints) == 1 else None


def _argument_bytes(step: StepModel, work: Mask) -> float | None:
    """Return the most that the buffers of this work's kernel held, if the live run measured them in every launch."""
    if step.trace.live is None or step.is_in_graph[work].any():  # A graph's replay shows no arguments.
        return None
    measured = step.trace.live.argument_bytes
    sizes = [measured.get(step.trace.strings[name]) or 0 for name in unique(step.work.name[work]).tolist()]
    return max(sizes) if all(sizes) else None


def _is_known(fixes: Sequence[StepFix], cause: str, work: Mask) -> bool:
    """Return whether one of these fixes is for the same cause in any of the same work."""
    return any(fix.cause.name == cause and fix.work is not None and (fix.work & work).any() for fix in fixes)


def _may_be_same_code(kernel: _TracedKernel, launch: LaunchRecord) -> bool:
    """Return whether two launches of one function agree in block, registers and template, where both record them."""
    if min(kernel.block) > 0 and launch.block not in (None, kernel.block):
        return False
    registers = launch.metrics.get(REGISTERS)
    if registers and kernel.registers > 0 and registers.value != kernel.registers:
        return False
    if "<" not in kernel.name:
        return True
    if "<" in launch.demangled:
        return set(_TEMPLATE_NAME.findall(kernel.name)).issuperset(_TEMPLATE_NAME.findall(launch.demangled))
    # The report does not say which instance of the template it ran, so only the grid can tell.
    return launch.grid in (None, kernel.grid)


def _numbers_differ(kernel: _TracedKernel, launch: LaunchRecord) -> bool:
    """Return whether both names have a template's arguments, and differ in its numbers."""
    both_are_templates = "<" in kernel.name and "<" in launch.demangled
    return both_are_templates and _template_numbers(launch.demangled) != _template_numbers(kernel.name)


def _template_numbers(name: str) -> list[str]:
    return [{"true": "1", "false": "0"}.get(number, number) for number in _TEMPLATE_NUMBER.findall(name)]
