"""Warps that wait at a barrier for a few that are still working."""

from __future__ import annotations

from warpsight.diagnose import places, stalls
from warpsight.diagnose.facts import Facts
from warpsight.diagnose.rule import Cause, Fix, Suspect, need_speed_of_light, need_stalls
from warpsight.diagnose.savings import ROOF
from warpsight.metrics import Lookup
from warpsight.wording import percent

_LEAST_SHARE = 0.3
_INSTRUCTION_BYTES = 16

_FIX = Fix(
    "Share the work before the barrier among all warps, and synchronize less often: reduce with warp shuffles, "
    "which need no barrier, and give each thread more elements. Smaller blocks let others run meanwhile.",
    triton="Reductions across warps need barriers: lower num_warps, or accumulate in the loop and reduce once.",
)


def _check(facts: Facts, read: Lookup) -> Suspect | None:
    need_speed_of_light(facts)
    # Roles in a pipelined matrix kernel wait for each other by design.
    if facts.peak_pressure >= ROOF or (facts.uses_tensor_cores and facts.pressure("tensor") > 0.15):
        return None
    waits = need_stalls(facts)
    # When the warps being waited for are themselves held up by memory, memory is the cause.
    if waits.share("barrier") < max(_LEAST_SHARE, waits.share(*stalls.MEMORY), waits.share(*stalls.SHARED)):
        return None
    share = waits.cite(read, "barrier")
    return Suspect(
        f"Warps spend {percent(share)} of their time at a barrier, waiting for the slowest in their block.",
        _FIX,
        share,
        # The sample lands on the instruction after the barrier.
        place=lambda: {at - _INSTRUCTION_BYTES: n for at, n in places.stalled(read, "barrier").items()},
        explains=("exposed_latency", "low_occupancy", "divergence") if share > 0.5 else ("exposed_latency",),
    )


CAUSE = Cause(
    "barrier_wait",
    "Waiting at barriers",
    "Most warps of a block sit at __syncthreads while a few do the work.",
    _FIX.cuda,
    _check,
    (),
    ("WarpStateStats",),
)
