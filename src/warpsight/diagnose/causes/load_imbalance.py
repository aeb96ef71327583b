"""SMs or warps that finish early and wait for the rest, a partial last wave included."""

from __future__ import annotations

import math

from warpsight.diagnose.causes.small_grid import COVERED
from warpsight.diagnose.facts import SM_CYCLES_AVG, SM_CYCLES_MAX, Facts
from warpsight.diagnose.rule import Cause, Fix, Missing, Suspect, need
from warpsight.metrics import Lookup
from warpsight.metrics import names as m
from warpsight.timeline.balance import sm_balance
from warpsight.wording import figure, percent

_LEAST_IDLE = 0.08
# Achieved occupancy runs about this far below the theoretical in any kernel, as blocks start and drain.
_USUAL_FILL = 0.85

_UNEVEN_FIX = Fix(
    "Even out the work: cut it into many smaller blocks, start the longest first, or let persistent blocks "
    "pull pieces from an atomic counter.",
    triton="Even out the work: use more and smaller programs, order the longest first, or loop over tiles in a "
    "persistent kernel.",
    cute="Use a persistent or stream-K tile scheduler.",
)
_TAIL_FIX = Fix(
    "Size the grid to a whole number of waves, or use smaller blocks so that the last wave is short.",
    triton="Choose block sizes that give a whole number of waves, or smaller ones; or make the kernel persistent.",
    cute="Choose a tile that gives a whole number of waves, or use the stream-K scheduler.",
)


def _check(facts: Facts, read: Lookup) -> Suspect | None:
    if not facts.is_kernel or (facts.coverage or 1) < COVERED:
        return None
    need(read, m.SM_ACTIVE)
    waves = read.peek(m.WAVES) or 0
    tail = 1 - waves / math.ceil(waves) if waves > 1 else 0.0
    idle, thin = 1 - facts.evenness, _thinning(facts, read, waves)
    # Blocks do not all start at once, which in a short launch looks like imbalance.
    # Without the busiest SM's count, the launch's own start and end look like it too.
    allowance = (1.5 if read.peek(SM_CYCLES_MAX) else 3) * facts.launch_cost
    if idle >= _LEAST_IDLE + allowance:
        if read.get(SM_CYCLES_MAX):
            read.get(SM_CYCLES_AVG)
        elif not waves:  # SMs also idle between very many tiny blocks
            raise Missing(SM_CYCLES_MAX, m.WAVES)
        summary = f"The average SM works for only {percent(1 - idle)} as long as the busiest."
        if balance := sm_balance(facts.launch):
            summary += f" {balance.sentence}"
        cost = idle
    elif thin and (tail >= _LEAST_IDLE or thin > 0.3):
        achieved, allowed = read.fraction(m.OCCUPANCY), read.fraction(m.THEORETICAL_OCCUPANCY)
        summary = f"Warps finish unevenly: occupancy averages {percent(achieved)} where {percent(allowed)} would fit."
        cost = thin if thin > 0.3 else min(thin, tail)
    else:
        return None
    partial = tail >= 0.6 * cost
    if partial:
        read.get(m.WAVES)
        summary = f"The grid is {figure(waves)} waves, so the last runs {percent(waves % 1)} full. {summary}"
    return Suspect(
        summary,
        _TAIL_FIX if partial else _UNEVEN_FIX,
        cost,
        spreads=True,
        after=("local_memory",),
        explains=("exposed_latency",),
    )


def _thinning(facts: Facts, read: Lookup, waves: float) -> float:
    """The share of the warps that an SM lacks, while it works, because some have already finished."""
    achieved, allowed = read.peek(m.OCCUPANCY), read.peek(m.THEORETICAL_OCCUPANCY)
    if not (achieved and allowed and waves and facts.duration_ns) or facts.uses_tensor_cores or facts.has_brief_blocks:
        return 0.0
    return max(1 - achieved / (allowed * min(waves, 1) * _USUAL_FILL), 0.0)


CAUSE = Cause(
    "load_imbalance",
    "Load imbalance",
    "Some SMs or warps finish long before others, because the work is uneven or the last wave of blocks is partial.",
    _UNEVEN_FIX.cuda,
    _check,
    (),
    ("SpeedOfLight", "Occupancy", "WorkloadDistribution"),
)
