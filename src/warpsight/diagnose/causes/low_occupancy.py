"""Too few resident warps to hide latency. Low occupancy alone is no fault."""

from __future__ import annotations

import math

from warpsight.diagnose import stalls
from warpsight.diagnose.causes.small_grid import HALF_EMPTY
from warpsight.diagnose.facts import Facts
from warpsight.diagnose.rule import Cause, Fix, Suspect, need, need_speed_of_light
from warpsight.metrics import Lookup
from warpsight.metrics import names as m
from warpsight.wording import count, percent, plural, quantity

# In a tie the first is named: using less of a resource gains nothing once the SM's count of blocks is reached.
_LIMITS = {limit: f"launch__occupancy_limit_{limit}" for limit in ("blocks", "shared_mem", "registers", "warps")}
_SHARED_BYTES = ("launch__shared_mem_per_block_dynamic", "launch__shared_mem_per_block_static")
_WARPS = "sm__maximum_warps_avg_per_active_cycle"
_SCHEDULERS = 4
_MOST_OCCUPANCY = 50
_MOST_PRESSURE = 0.7

_FIXES = {
    "shared_mem": Fix(
        "Use less shared memory for each block, or more threads to share it.",
        triton="Lower num_stages or the block sizes, or raise num_warps.",
    ),
    "registers": Fix(
        "Cut registers with __launch_bounds__ or less unrolling, and check that nothing spills.",
        triton="Shrink the block or raise num_warps, so that each thread holds fewer values.",
    ),
    "blocks": Fix(
        "Use larger blocks, of 128 or 256 threads, with more work in each.", "Raise the block size and num_warps."
    ),
}


def _check(facts: Facts, read: Lookup) -> Suspect | None:
    need_speed_of_light(facts)
    if not facts.is_kernel or facts.peak_pressure >= _MOST_PRESSURE:
        return None
    # A matrix kernel spends its registers and shared memory on purpose, and hides latency with a pipeline. Only
    # mma.sync, which blocks its warp, needs a second warp on each scheduler.
    is_lonely = facts.mix.tensor_path == "mma.sync" and (read.peek(_WARPS) or math.inf) <= _SCHEDULERS
    if facts.uses_tensor_cores and not is_lonely:
        return None
    allowed, achieved = need(read, m.THEORETICAL_OCCUPANCY), need(read, m.OCCUPANCY)
    waves = read.peek(m.WAVES)
    if waves is not None and waves < HALF_EMPTY:
        return None
    if achieved < allowed / 2 and facts.has_brief_blocks:
        threads = quantity(read.get(m.BLOCK_SIZE))
        limit, reason = "blocks", f"blocks of {threads} threads finish faster than new ones can start"
    elif allowed <= _MOST_OCCUPANCY:
        limit, reason = _limiter(read)
    else:
        return None
    # Registers seldom give way by more than half without spilling.
    reachable = min(2 * allowed, 100) if limit == "registers" or facts.uses_tensor_cores else 100
    waiting = 1 - facts.stalls.share(*stalls.READY) if facts.stalls else 1 - facts.peak_pressure
    read.get(m.ISSUE_ACTIVE)
    return Suspect(
        f"Occupancy is {percent(achieved / 100)}, too few warps to hide latency: {reason}.",
        _FIXES[limit],
        min(1 - achieved / reachable, waiting),
        explains=("exposed_latency",),
    )


def _limiter(read: Lookup) -> tuple[str, str]:
    limits = {limit: value for limit, name in _LIMITS.items() if (value := read.peek(name)) is not None}
    if not limits:
        return "shared_mem", "the block's resources limit it"
    limit = min(limits, key=limits.__getitem__)
    room = f"room for {plural(read.get(_LIMITS[limit]) or 0, 'block')} in an SM"
    if limit == "shared_mem":
        used = sum(read.get(name) or 0 for name in _SHARED_BYTES if read.peek(name))
        return limit, f"{quantity(used, 'byte') + ' of ' if used else ''}shared memory a block leaves {room}"
    if limit == "registers":
        registers = read.get(m.REGISTERS)
        return limit, f"{count(registers) + ' registers a thread' if registers else 'registers'} leave {room}"
    return "blocks", f"blocks have {quantity(read.get(m.BLOCK_SIZE))} threads, and there is {room}"


CAUSE = Cause(
    "low_occupancy",
    "Low occupancy",
    "Registers, shared memory or the block size leave an SM too few warps to switch to while others wait.",
    "Ask less of the limiting resource, which `warpsight show FILE occupancy` names.",
    _check,
    (*_LIMITS.values(), *_SHARED_BYTES, _WARPS, m.REGISTERS, m.ISSUE_ACTIVE),
    ("Occupancy",),
)
