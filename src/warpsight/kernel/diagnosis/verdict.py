"""One launch's diagnosis, put together from its parts."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from warpsight.kernel.attribution.locate import missing_lines_hint
from warpsight.kernel.diagnosis import caveats, floor, measurements, needed_traffic, roofline
from warpsight.kernel.diagnosis.bound import bound_headline, bound_of, headroom_of, limiting_load, reference_kernels
from warpsight.kernel.diagnosis.cause import KernelTrait, Waste
from warpsight.kernel.diagnosis.causes import CAUSES
from warpsight.kernel.diagnosis.measurements import Measurements
from warpsight.kernel.diagnosis.results import Diagnosis
from warpsight.kernel.diagnosis.root_causes import RootCauses, find_root_causes
from warpsight.kernel.diagnosis.stopping import decide_stop
from warpsight.kernel.savings.units import Bound
from warpsight.metrics import names as m
from warpsight.model import LaunchRecord
from warpsight.model.selection import kernel_flags
from warpsight.support.errors import UsageError
from warpsight.support.wording import count, quantity

if TYPE_CHECKING:
    from warpsight.kernel.diagnosis.expectation import Expectation

_MIN_READS_OF_WRITES = 0.5
"""A kernel that reads less than this part of what it writes has no re-reads worth a note. It is a judgement."""


def diagnose(
    launch: LaunchRecord,
    expect: Expectation | None = None,
    *,
    blame: bool = False,
    footprint_bytes: float | None = None,
    argument_bytes: float | None = None,
) -> Diagnosis:
    """Return what bounds `launch`, its root causes, and what fixing each is worth.

    `expect` is confirmed or refuted in the result's `prediction`. `blame` traces waits to the loads that cause them.
    `footprint_bytes` is the size of the launch's inputs plus that of its outputs, so that what is updated in place
    counts twice. It prices DRAM's re-reads, or proves that there are none. The bytes of `expect` stand in for it.
    `argument_bytes` is the size of the buffers that its arguments point into. That only prices re-reads.
    """
    # The modules for compiled code, predictions and blame are imported on first use, to keep start-up short.
    if launch.kind == "compiled":
        from warpsight.kernel.diagnosis.static import diagnose_code

        if expect or blame:
            raise UsageError(f"--expect and --blame need a profile, and {launch.file} is code that was not run.")
        return diagnose_code(launch)
    if expect and not footprint_bytes:
        footprint_bytes = expect.bytes
    measured = Measurements(launch, footprint_bytes, argument_bytes)
    diagnosis = _diagnose_profile(measured, blame)
    if expect is None:
        return diagnosis
    from warpsight.kernel.diagnosis.prediction import check_expectation

    return replace(diagnosis, prediction=check_expectation(expect, diagnosis, measured))


def metrics_read() -> frozenset[str]:
    """Return every metric that a diagnosis may ask for, but the tensor operation counts, whose names vary by chip."""
    needed_by_causes = (name for cause in CAUSES.values() for name in cause.needs)
    shared = (*measurements.METRICS, *needed_traffic.METRICS, *caveats.METRICS, *floor.METRICS, *roofline.METRICS)
    return frozenset((*shared, *needed_by_causes))


def _diagnose_profile(measured: Measurements, blame: bool) -> Diagnosis:
    """Return the diagnosis of a launch that ran."""
    launch, bound, limit = measured.launch, bound_of(measured), limiting_load(measured)
    causes = find_root_causes(measured, blame)
    traffic, launch_roofline = needed_traffic.needed_traffic(measured), roofline.roofline_of(measured)
    time_floor = floor.floor_of(measured, causes, traffic, launch_roofline)
    causes = floor.keep_above_floor(causes, time_floor, measured.duration_ns)
    stop = decide_stop(measured, causes, traffic)

    cautions = list(caveats.caveats_of(measured))
    if blame:
        cautions += _blame_caveats(launch)
    notes: list[str] = []
    if bound == "dram" and stop.conclusion and not measured.footprint_bytes:
        notes += _traffic_notes(measured)
    if not measured.has_failed:
        notes += _finding_notes(measured, causes)

    return Diagnosis(
        index=launch.index,
        name=launch.name,
        launch=launch,
        duration_ns=measured.duration_ns,
        bound=bound,
        headline=stop.headline or bound_headline(measured, bound),
        limit=limit,
        loads=measured.loads,
        headroom=headroom_of(measured),
        roofline=launch_roofline,
        landings=reference_kernels(limit),
        findings=causes.findings,
        unknowns=causes.unknowns,
        plan=causes.plan,
        next_command=_next_command(measured, causes, bound),
        bank_conflicts="undetermined" if measured.has_failed else measured.banks.verdict,
        predicted_ns=measured.predicted_ns,
        floor_ns=time_floor.ns if time_floor else None,
        floor_reason=time_floor.reason if time_floor else None,
        at_roof=stop.at_roof,
        conclusion=stop.conclusion,
        levers=stop.levers,
        has_failed=measured.has_failed,
        is_short=measured.is_short,
        is_rough=measured.is_rough or _has_partial_savings(measured, causes),
        caveats=tuple(cautions),
        notes=tuple(notes),
    )


def _has_partial_savings(measured: Measurements, causes: RootCauses) -> bool:
    """Return whether some fix was priced without the speed of light."""
    return measured.demand is None and any(finding.saving for finding in causes.findings)


def _blame_caveats(launch: LaunchRecord) -> Iterator[str]:
    """Yield a caution if `--blame` cannot work on this launch."""
    from warpsight.kernel.attribution.blame import why_no_blame

    if reason := why_no_blame(launch):
        yield f"No stall can be traced to its load. {reason}"


def _traffic_notes(measured: Measurements) -> Iterator[str]:
    """Yield DRAM's traffic for the author to check. No counter knows how large the inputs are."""
    read_bytes, written_bytes = measured.lookup.peek(m.DRAM_READ), measured.lookup.peek(m.DRAM_WRITTEN)
    if read_bytes and written_bytes is not None and read_bytes >= _MIN_READS_OF_WRITES * written_bytes:
        yield (
            f"DRAM read {quantity(read_bytes, 'byte')} and wrote {quantity(written_bytes, 'byte')}. "
            "If your inputs are smaller, some are fetched twice: keep those in registers or shared memory."
        )


def _finding_notes(measured: Measurements, causes: RootCauses) -> Iterator[str]:
    """Yield notes on bank conflicts that are no finding, on missing source lines, and on rough savings."""
    banks, findings = measured.banks, causes.findings
    if banks.hardware_conflicts and not any(CAUSES[finding.cause].has(Waste.BANK_CONFLICTS) for finding in findings):
        if banks.verdict == "arbitration":
            conflicts = count(banks.hardware_conflicts)
            yield f"The {conflicts} bank conflicts that ncu counts come from bank arbitration, and need no fix."
        else:
            yield f"Bank conflicts: {banks.verdict}. {banks.summary}"
    lacks_lines = any(
        finding.worthwhile and not finding.where and not CAUSES[finding.cause].has(KernelTrait.HAS_NO_LINE)
        for finding in findings
    )
    if lacks_lines and (hint := missing_lines_hint(measured.launch)):
        yield f"No source lines. {hint}"
    if measured.is_rough and any(finding.saving for finding in findings):
        yield "This input lacks the per-instruction counts that the time model reads, so the savings are rough."
    elif _has_partial_savings(measured, causes):
        yield (
            "This input lacks the Speed Of Light section, so the savings are rough. "
            "If a unit that it does not measure is saturated, there is nothing to gain."
        )


def _next_command(measured: Measurements, causes: RootCauses, bound: Bound) -> str | None:
    """Return the ncu command that would settle what is unknown; None if nothing is.

    A second run must stand alone, so it collects all that the causes read, and not just what is missing.
    """
    if measured.has_failed or not measured.is_kernel or (not causes.unknowns and bound != "unknown"):
        return None
    command = ["ncu", "--set", "full"]
    # With the source counters in hand the set was already full, and this version of ncu leaves the rest out of it.
    if measured.stalls and measured.mix.total and measured.has_speed_of_light:
        missing = dict.fromkeys(name for unknown in causes.unknowns for name in unknown.missing if "." in name)
        if missing:
            command += ["--metrics", ",".join(missing)]
    command += ["--import-source", "yes", *kernel_flags(measured.launch), "-o", "full", "YOUR_PROGRAM"]
    return shlex.join(command)
