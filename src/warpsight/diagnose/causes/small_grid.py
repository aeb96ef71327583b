"""Too few blocks or threads for the GPU."""

from __future__ import annotations

from warpsight.diagnose.facts import Facts
from warpsight.diagnose.rule import Cause, Fix, Suspect, need
from warpsight.metrics import Lookup
from warpsight.metrics import names as m
from warpsight.timeline.balance import sm_balance
from warpsight.wording import count, percent, plural

COVERED = 0.9
"""With a block for this share of the SMs, the few left out are a matter of rounding."""
HALF_EMPTY = 0.5
"""In waves: below this, the grid and not the kernel's resources sets the occupancy."""

_FIX = Fix(
    "Launch more blocks: give each less work, split the reduction dimension, or batch several problems in one launch.",
    triton="Launch more programs: shrink the block sizes, add a split-K axis to the grid, or batch several problems.",
    cute="Shrink the CTA tile, or use split-K or stream-K, so that every SM gets tiles.",
)


def _check(facts: Facts, read: Lookup) -> Suspect | None:
    if not facts.is_kernel:
        return None
    blocks, sms = need(read, m.GRID_SIZE), need(read, m.SM_COUNT)
    if not blocks or not sms:
        return None
    waves = read.peek(m.WAVES)
    if blocks < COVERED * sms:
        filled = blocks / sms
        summary = f"The grid has {plural(blocks, 'block')} for {count(sms)} SMs, so {percent(1 - filled)} get no work."
        balance = sm_balance(facts.launch)
        if balance and balance.idle:
            summary += f" {balance.sentence}"
    elif waves and waves < HALF_EMPTY and not facts.uses_tensor_cores:
        filled = waves
        summary = f"The grid's {count(blocks)} blocks fill only {percent(waves)} of the room in the SMs."
    else:
        return None
    read.get(m.WAVES)
    read.get(m.SM_ACTIVE)
    # More blocks also deepen each SM's pool of warps, unless the matrix pipe sets its pace.
    if waves and not facts.uses_tensor_cores:
        filled = min(filled, waves)
    return Suspect(
        summary,
        _FIX,
        1 - filled if facts.has_speed_of_light else None,
        spreads=blocks < sms,
        after=("local_memory",),
        explains=("exposed_latency", "low_occupancy", "load_imbalance"),
    )


CAUSE = Cause(
    "small_grid",
    "Grid too small",
    "The launch has too few blocks to occupy every SM, or too few warps to keep them busy.",
    _FIX.cuda,
    _check,
    (),
    ("LaunchStats",),
)
